import assert from "node:assert/strict";
import { test } from "node:test";
import { convert } from "../dist/units.mjs";

test("refuses what makes no sense", () => {
  assert.throws(() => convert(1, "kg", "km"), /different things/);
  assert.throws(() => convert(1, "parsec", "km"), /no unit parsec/);
});
