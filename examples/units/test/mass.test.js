import assert from "node:assert/strict";
import { test } from "node:test";
import { convert } from "../dist/units.mjs";

test("converts masses", () => {
  assert.equal(convert(1, "lb", "g"), 453.59237);
});
