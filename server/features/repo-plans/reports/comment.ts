// The plans' part of a pull request's comment. More people may read it than may see the plans, and a plan's code
// chooses its addresses, so it has no values, and whatever is not Muster's own text is inert code.
import { describePolicyResult } from "../../../../model/policies.js";
import { PolicyOutcome, type PolicyResult } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { toCodeSpan } from "../../repos/reports/markdown.js";
import type { Verdict } from "./verdict.js";

export interface Entry {
  workspace: string;
  verdict: Verdict;
  /** Of its plan's page, if it has a plan. */
  url?: string;
  changes: { address: string; action: string }[];
  policies: PolicyResult[];
}

const MARKS: Record<Verdict["state"], string> = { failure: "❌", error: "❌", pending: "⏳", success: "✅" };
const ORDER = Object.keys(MARKS);
const TABLE_HEAD = "| | Workspace | Result | |\n|---|---|---|---|";
const INSTANCE_KEY = /\["(?:[^"\\]|\\.?)*(?:"\]|"|$)/gs;
const MAX_TEXT_LENGTH = 300;
// Room for the line that says how much is left out.
const OMISSION_LENGTH = 60;

/** What did not pass comes first, so that it is the last to be left out. */
export function renderPlans(subject: string, given: Entry[], maxLength: number): string {
  if (given.length === 0) return "";
  const rank = ({ verdict }: Entry) => ORDER.indexOf(verdict.state);
  const entries = given.toSorted((a, b) => rank(a) - rank(b) || (a.workspace < b.workspace ? -1 : 1));
  const head = `### Plans for ${subject}\n\n${TABLE_HEAD}`;
  let text = `${head}\n${fitLines(entries.map(renderRow), maxLength - head.length - 1, "\n")}`;
  const detailed = entries.filter(({ changes, policies }) => changes.length + policies.length > 0);
  for (const [index, entry] of detailed.entries()) {
    const share = Math.floor((maxLength - text.length) / Math.min(detailed.length - index, 20));
    text += renderDetails(entry, share);
  }
  return text;
}

function renderRow({ workspace, verdict, url }: Entry): string {
  const cells = [
    MARKS[verdict.state],
    toCodeSpan(workspace),
    toCodeSpan(verdict.description, MAX_TEXT_LENGTH),
    url && `[Plan](${url})`,
  ];
  return `| ${cells.join(" | ")} |`;
}

function renderDetails({ workspace, changes, policies }: Entry, maxLength: number): string {
  const isOpen = policies.some(({ outcome }) => outcome === PolicyOutcome.FAILED || outcome === PolicyOutcome.ERROR);
  const head = `\n\n<details${isOpen ? " open" : ""}><summary>\n\n${toCodeSpan(workspace)}\n\n</summary>\n\n`;
  const tail = "\n\n</details>";
  const room = maxLength - head.length - tail.length;
  const lines = [...policies.flatMap(listPolicyLines), ...listChangeLines(changes)];
  return room > OMISSION_LENGTH ? head + fitLines(lines, room, "") + tail : "";
}

function listPolicyLines(result: PolicyResult): string[] {
  const messages = result.messages.map(({ warning, text }) => `${warning ? "warning: " : ""}${toKeylessSpan(text)}`);
  const more = result.omittedMessages > 0 ? [`and ${result.omittedMessages} more`] : [];
  const title = `- Policy ${toCodeSpan(result.policy)}: ${describePolicyResult(result)}`;
  return [title, ...[...messages, ...more].map((line) => `  - ${line}`)];
}

/** An instance's key may be any variable's value, and a policy's message often quotes an address. */
function toKeylessSpan(text: string): string {
  return toCodeSpan(text.replace(INSTANCE_KEY, "[…]"), MAX_TEXT_LENGTH);
}

function listChangeLines(changes: Entry["changes"]): string[] {
  const counts = new Map<string, number>();
  for (const { action, address } of changes) {
    const line = `- ${toCodeSpan(action)} ${toKeylessSpan(address)}`;
    counts.set(line, (counts.get(line) ?? 0) + 1);
  }
  return [...counts].map(([line, count]) => (count > 1 ? `${line} (${count} instances)` : line));
}

/** Joins as many lines as fit. `gap` parts them from the note of the rest, which must not become a row of a table. */
function fitLines(lines: string[], maxLength: number, gap: string): string {
  const kept: string[] = [];
  let length = OMISSION_LENGTH;
  for (const line of lines) {
    length += line.length + 1;
    if (length > maxLength)
      return [...kept, `${gap}- and ${lines.length - kept.length} more, in the dashboard`].join("\n");
    kept.push(line);
  }
  return kept.join("\n");
}
