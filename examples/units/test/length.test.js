import assert from "node:assert/strict";
import { test } from "node:test";
import { convert } from "../dist/units.mjs";

test("converts lengths", () => {
  assert.equal(convert(1, "mi", "in"), 63360);
});
