import { isBatchId } from "../../../model/ids.js";
import type { Unmet, WhenName } from "../../../model/needs.js";
import type { FinalStateName } from "../../../model/states.js";
import { quoted } from "../../../model/text.js";
import type { Needed } from "./need-store.js";

const OUTCOME_WORDS: Record<FinalStateName, string> = {
  succeeded: "succeeded",
  failed: "failed",
  timed_out: "timed out",
  lost: "was lost",
  canceled: "was canceled",
};

export function describeNeeded({ neededId, neededName }: Needed): string {
  return neededName ? `${isBatchId(neededId) ? "batch" : "job"} ${quoted(neededName)} (${neededId})` : neededId;
}

/** The reason of a job that its needs cancel. `needed` is the one whose verdict it passes on. */
export function describeUnmetNeed(when: WhenName, unmet: Unmet, needed: Needed, outcome: FinalStateName): string {
  if (when === "failure") return "skipped, because it runs only after a failure, and nothing that it needs failed";
  if (unmet === "skip") return `skipped, because it needs ${describeNeeded(needed)}, which was skipped`;
  return `canceled, because it needs ${describeOutcome(needed, outcome)}`;
}

/** Completes "it needs". */
export function describePartialBatch(id: string): string {
  const problem = `${id}, which retries only some members of a batch whose others have not all succeeded`;
  return `${problem}; once those have ended, retry the rest: muster job retry ${id}`;
}

export function explainApproval(id: string): string {
  return `waiting for approval; to give it: muster job approve ${id}`;
}

export function describeOutcome(needed: Needed, outcome: FinalStateName): string {
  return `${describeNeeded(needed)}, which ${OUTCOME_WORDS[outcome]}`;
}
