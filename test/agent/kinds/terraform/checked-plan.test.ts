import { expect, it } from "vitest";
import { isSamePlan } from "../../../../agent/kinds/terraform/apply/checked-plan.js";

it.each([
  ['{"relevant_attributes":[{"a":1},{"b":2}]}', '{"relevant_attributes": [{"b":2},{"a":1}]}\n', true],
  ['{"actions":["delete","create"]}', '{"actions":["create","delete"]}', false],
  ['{"after":{"rule":{"resources":[1,2]}}}', '{"after":{"rule":{"resources":[2,1]}}}', false],
  ['{"checks":[1,1,2]}', '{"checks":[1,2,2]}', false],
  ['{"size":9007199254740993}', '{"size":9007199254740992}', false],
  ['{"size":9007199254740993}', '{"size":"\\ud8009007199254740993"}', false],
  ["{", "}", false],
])("takes %s and %s for the same plan: %s", (shown, checked, isSame) => {
  expect(isSamePlan(Buffer.from(shown), Buffer.from(checked))).toBe(isSame);
});
