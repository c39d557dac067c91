import { shortenCommit } from "../../model/repos.js";
import { type Trigger, TriggerSchema, type TriggerSettings } from "../../proto/gen/muster/v1/trigger_service_pb.js";
import { stateCell } from "./cells.js";
import type { Cell, Columns, ResourceView } from "./print.js";

const COLUMNS: Columns<Trigger> = {
  REPO: ({ repo }) => repo,
  NAME: ({ name }) => name,
  RUNS: ({ settings }) =>
    settings && settings.file + (settings.only.length > 0 ? ` (${settings.only.join(", ")})` : ""),
  ON: ({ settings }) => settings && describeOccasions(settings),
  POOLS: ({ settings }) => settings?.pools.join(", "),
  GIVES: ({ settings }) => settings && [...settings.secrets, ...settings.audiences].join(", "),
  RESULT: ({ lastRun }) => (lastRun?.pipelineId ? stateCell(lastRun.state) : lastRun && "did not start"),
  "LAST RUN": describeLastRun,
};

export const TRIGGER: ResourceView<typeof TriggerSchema> = {
  schema: TriggerSchema,
  columns: COLUMNS,
  fields: COLUMNS,
  none: "there are no triggers; add one with: muster repo trigger NAME --file muster.yaml --on push,pull-request",
};

/** As in "pushes and pull requests to main". */
export function describeOccasions({ onPush, onPullRequest, branches }: TriggerSettings): string {
  const events = [onPush && "pushes", onPullRequest && "pull requests"].filter(Boolean).join(" and ");
  return branches.length > 0 ? `${events} to ${branches.join(", ")}` : events;
}

function describeLastRun({ lastRun }: Trigger): Cell {
  if (!lastRun) return "";
  const text = `${shortenCommit(lastRun.commit)} ${lastRun.pipelineId || lastRun.problem}`;
  return lastRun.problem ? { text, colour: "red" } : text;
}
