import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, it } from "vitest";
import { PolicyOutcome, PolicyResultSchema } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { type Entry, renderPlans } from "../../../../server/features/repo-plans/reports/comment.js";
import { holds } from "../../../support/property.js";

const COMMIT = "a".repeat(40);
const PIECES = [
  "`",
  "```",
  "\n",
  "\r",
  "\u2028",
  "|",
  "\\",
  "@all",
  "<img src=x>",
  "</details>",
  "[x](y)",
  "#1",
  '"',
  "]",
];
const text = fc.array(fc.constantFrom(...PIECES, "EVIL", " "), { maxLength: 8 }).map((pieces) => pieces.join(""));
const entry = fc.record({
  workspace: text,
  verdict: fc.record({ state: fc.constantFrom("pending", "success", "failure", "error"), description: text }),
  changes: fc.array(fc.record({ action: text, address: text })),
  policies: fc.array(
    fc
      .record({ policy: text, outcome: fc.constant(PolicyOutcome.FAILED), messages: fc.array(fc.record({ text })) })
      .map((result) => create(PolicyResultSchema, result)),
    { maxLength: 2 },
  ),
});

it("stays within its size, and has others' text only as code on one line", () => {
  holds(fc.tuple(fc.array(entry, { minLength: 1, maxLength: 30 }), fc.integer({ min: 200, max: 20_000 })), (given) => {
    const [entries, maxLength] = given;
    const comment = renderPlans(COMMIT, entries as Entry[], maxLength);
    expect(comment.length).toBeLessThanOrEqual(maxLength);
    expect(comment).not.toMatch(/@\w|[\r\u2028]/);
    const markup = comment.replace(/(?<![`\\])(?:`[^`\n|]+`|`` (?:[^`\n|]|`(?!`))+ ``)(?!`)/g, "");
    expect(markup).not.toMatch(/[`@\\"[]|EVIL|<img|#1/);
    expect(markup.split("<details").length).toBe(markup.split("</details>").length);
  });
});

it("shows no instance key, and no policy message that may hold a value", () => {
  holds(text, (noise) => {
    const key = JSON.stringify(`${noise}hunter2${noise}`);
    // The agent cuts a long address short.
    const addresses = [`module.m[${key}].a.b[${key}]`, `a.b[${key.slice(0, -1)}`];
    const policy = create(PolicyResultSchema, {
      messages: [{ text: `${addresses[0]} has no owner`, detail: "hunter2" }],
    });
    const changes = addresses.map((address) => ({ action: "create", address }));
    const verdict = { state: "success", description: "Planned" } as const;
    const comment = renderPlans(COMMIT, [{ workspace: "w", verdict, changes, policies: [policy] }], 5000);
    expect(comment).toContain("`module.m[…].a.b[…]`");
    expect(comment).not.toContain("hunter2");
  });
});

it("keeps what has failed when it must leave workspaces out", () => {
  const entries = Array.from({ length: 2000 }, (_, index): Entry => {
    const verdict = { state: index === 1999 ? "failure" : "success", description: "A result" } as const;
    return { workspace: `w${index}`, verdict, changes: [], policies: [] };
  });
  expect(renderPlans(COMMIT, entries, 30_000)).toMatch(/\| ❌ \| `w1999`.*- and \d+ more, in the dashboard$/s);
});
