import { expect, it } from "vitest";
import { completeJobId, completeListedId } from "../../cli/flags/complete-id.js";

const AGENTS = [
  { id: "agent_1nkcvn1y6rswmy3wzb", name: "a" },
  { id: "agent_1nkcvn2a6rswmy3wzb", name: "1nkcvn1" },
];
const complete = (text: string) => completeListedId(text, "agent", async () => AGENTS);

it.each([
  ["1nkcvn1y", AGENTS[0].id],
  ["AGENT_1NKCVN2", AGENTS[1].id],
  ["1nkcvn1", "1nkcvn1"],
  ["token_1nkcvn1y", "token_1nkcvn1y"],
  ["1zzz", "1zzz"],
])("takes %s for %s", async (text, expected) => {
  expect(await complete(text)).toBe(expected);
});

it("refuses the start of several IDs", async () => {
  await expect(complete("1nkc")).rejects.toThrow(`the start of ${AGENTS[0].id}, ${AGENTS[1].id}`);
});

it("refuses a job's prefix that only the members of a batch have", async () => {
  const jobs = { findJobIds: async () => ({ ids: ["batch_1nkcvn1y6rswmy3wzb"] }) };
  await expect(completeJobId(() => ({ jobs }), "job_1nkc")).rejects.toThrow("the members of batch_1nkcvn1y6rswmy3wzb");
});
