import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { printable, truncate } from "../../model/text.js";
import { type Outcome, OutcomeSchema, StopCause } from "../../proto/gen/muster/v1/agent_service_pb.js";
import type { End, Result, StopReason } from "../supervisor/journal.js";

export function outcomeOf({ result, stop }: End): Outcome {
  const stopCause = stop && StopCause[stop.toUpperCase() as Uppercase<StopReason>];
  return create(OutcomeSchema, { result: resultOf(result), stopCause });
}

function resultOf(result: Result): MessageInitShape<typeof OutcomeSchema>["result"] {
  // Text that broke the server's rules would have the whole batch refused.
  const clean = (message: string) => truncate(printable(message), 500);
  switch (result.kind) {
    case "exit":
      return { case: "exit", value: result };
    case "launch failure":
      return { case: "launchFailure", value: { code: result.code, message: clean(result.message) } };
    case "never launched":
      return { case: "neverLaunched", value: {} };
    case "lost":
      return { case: "lost", value: { message: clean(result.message), confirmedDead: result.confirmedDead } };
  }
}

export function lost(message: string, confirmedDead: boolean): End {
  return { result: { kind: "lost", message, confirmedDead } };
}
