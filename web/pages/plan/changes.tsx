import "./changes.css";
import { ChevronRight, CircleCheck, EyeOff } from "lucide-preact";
import { useMemo, useState } from "preact/hooks";
import { printable } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import type { Plan, PlanSummary } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Tone } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Card } from "../../components/page.js";
import { usePlanDetails } from "./details.js";
import type { Difference, Entry, Shown } from "./differences.js";

const AT_FIRST = 200;
const MOST_OPEN = 12;
const ACTIONS: Record<string, [string, Tone]> = {
  create: ["+", "good"],
  update: ["~", "warn"],
  replace: ["±", "bad"],
  delete: ["−", "bad"],
  import: ["←", "busy"],
  move: ["→", "busy"],
};

export function Changes({ plan, summary, mayRead }: { plan: Plan; summary: PlanSummary; mayRead: boolean }) {
  const { details, whyNot } = usePlanDetails(plan, mayRead);
  const resources = details?.resources ?? summary.changes;
  return (
    <>
      <Card title="Resources" actions={resources.length > 0 && whyNot && <small>{whyNot}</small>} flush>
        {resources.length > 0 ? (
          <Entries entries={resources} />
        ) : (
          <Empty title="No resource changes" icon={CircleCheck}>
            {summary.hasChanges ? "Only outputs or the state change." : "The resources match the configuration."}
          </Empty>
        )}
      </Card>
      {details && details.outputs.length > 0 && (
        <Card title="Outputs" flush>
          <Differences differences={details.outputs} />
        </Card>
      )}
    </>
  );
}

/** An entry of the summary has only an address and an action. */
function Entries({ entries }: { entries: (Entry | PlanSummary["changes"][number])[] }) {
  const [limit, setLimit] = useState(AT_FIRST);
  return (
    <ul class="changes">
      {entries.slice(0, limit).map((entry, index) => (
        <li key={index}>
          {"compare" in entry ? (
            <Expandable entry={entry} startsOpen={entries.length <= MOST_OPEN} />
          ) : (
            <div class="change">
              <Heading {...entry} />
            </div>
          )}
        </li>
      ))}
      {entries.length > limit && (
        <li class="change">
          <button type="button" class="button" onClick={() => setLimit(entries.length)}>
            Show all {entries.length.toLocaleString()}
          </button>
        </li>
      )}
    </ul>
  );
}

function Expandable({ entry, startsOpen }: { entry: Entry; startsOpen: boolean }) {
  const [isOpen, setOpen] = useState(startsOpen);
  const compared = useMemo(() => (isOpen ? entry.compare() : undefined), [isOpen, entry]);
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary class="change">
        <Heading {...entry} />
        <ChevronRight />
      </summary>
      {compared && <Differences {...compared} />}
    </details>
  );
}

function Heading({ address, action, note }: Pick<Entry, "address" | "action" | "note">) {
  const [sign, tone] = ACTIONS[action] ?? ["·", "quiet"];
  return (
    <>
      <span class="sign" data-tone={tone} aria-hidden="true">
        {sign}
      </span>
      <code>
        {printable(address)} {note && <small>{printable(note)}</small>}
      </code>
      <small class="toned" data-tone={tone}>
        {action}
      </small>
    </>
  );
}

function Differences({ differences, unchanged = 0 }: { differences: Difference[]; unchanged?: number }) {
  return (
    <div class="differences">
      <dl>
        {differences.map(({ path, before, after, forcesReplacement }) => (
          <div key={path}>
            <dt>{printable(path)}</dt>
            <dd>
              {before && (
                <del>
                  <span class="visually-hidden">from </span>
                  <Value shown={before} />
                </del>
              )}
              {before && (
                <span aria-hidden="true" class="muted">
                  →
                </span>
              )}
              {after && (
                <ins>
                  <span class="visually-hidden">to </span>
                  <Value shown={after} />
                </ins>
              )}
              {!after && <em>removed</em>}
              {forcesReplacement && (
                <small class="toned" data-tone="bad">
                  forces replacement
                </small>
              )}
            </dd>
          </div>
        ))}
      </dl>
      {unchanged > 0 && <small>{counted(unchanged, "unchanged value")}</small>}
    </div>
  );
}

function Value({ shown }: { shown: Shown }) {
  if (shown === "sensitive")
    return (
      <em>
        <EyeOff /> sensitive
      </em>
    );
  if (shown === "unknown") return <em>known after apply</em>;
  return <span data-value>{shown.text.replace(/[^\n\t]+/g, printable)}</span>;
}
