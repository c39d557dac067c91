import assert from "node:assert/strict";
import { test } from "node:test";
import { convert } from "../dist/units.mjs";

test("converts times", () => {
  assert.equal(convert(90, "min", "h"), 1.5);
});
