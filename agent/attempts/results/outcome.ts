import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { printable, truncate } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { type Outcome, OutcomeSchema, StopCause } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { SlotTimes } from "../../session/attempt-client.js";
import type { Collected, EndRecord, ProcessResult, StopReason } from "../../supervisor/common/journal.js";
import { formatNotes } from "../../supervisor/log/frames.js";

/** Everything that is reported about an attempt, besides the output in its spool. */
export type AttemptReport = EndRecord & Partial<Collected> & { times?: SlotTimes };

const MAX_WARNINGS = 50;

export function toOutcome({ result, stop, unsaved, beforeLastStep, usage }: AttemptReport): Outcome {
  const stopCause = stop && StopCause[stop.toUpperCase() as Uppercase<StopReason>];
  return create(OutcomeSchema, {
    result: toProtoResult(result),
    stopCause,
    unsaved: unsaved && sanitize(unsaved),
    lastStepNeverStarted: beforeLastStep || result.kind === "never launched",
    usage: usage && { cpuSeconds: usage.cpuSeconds, peakMemoryBytes: BigInt(usage.peakMemoryBytes) },
  });
}

/** Formats the warnings that are appended to the job's stderr. Returns undefined if there are none. */
export function formatFinalLines({ warnings = [], unsaved }: AttemptReport): Buffer | undefined {
  const lines = warnings.slice(0, MAX_WARNINGS);
  if (warnings.length > lines.length) lines.push(`and ${counted(warnings.length - lines.length, "more warning")}`);
  if (unsaved) lines.push(unsaved);
  return lines.length > 0 ? formatNotes(lines.map(sanitize)) : undefined;
}

/** The server would refuse the whole batch of reports if one message were too long or not printable. */
function sanitize(message: string): string {
  return truncate(printable(message), 500);
}

function toProtoResult(result: ProcessResult): MessageInitShape<typeof OutcomeSchema>["result"] {
  switch (result.kind) {
    case "exit":
      return { case: "exit", value: result };
    case "launch failure":
      return { case: "launchFailure", value: { code: result.code, message: sanitize(result.message) } };
    case "never launched":
      return { case: "neverLaunched", value: {} };
    case "lost":
      return { case: "lost", value: { message: sanitize(result.message), confirmedDead: result.confirmedDead } };
  }
}

export function buildLostEnd(message: string, confirmedDead: boolean): EndRecord {
  return { result: { kind: "lost", message, confirmedDead } };
}
