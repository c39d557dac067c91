import type { AttemptOutcome, ProcessResult, StopReason } from "./journal.js";

/** The variables that the supervisor adds to the environment of an after hook. */
export const AFTER_HOOK_VARIABLES = ["MUSTER_JOB_OUTCOME", "MUSTER_JOB_EXIT_CODE"] as const;

// These repeat the states of model/endings.ts, which would bring the Protobuf library into the supervisor.
const STATES_BY_STOP_REASON: Record<StopReason, string> = {
  cancel: "canceled",
  shutdown: "canceled",
  timeout: "timed_out",
  lease: "lost",
  disowned: "lost",
  detached: "canceled",
};

export function buildAfterHookVariables(
  outcome: AttemptOutcome,
): Record<(typeof AFTER_HOOK_VARIABLES)[number], string> {
  return {
    MUSTER_JOB_OUTCOME: toStateName(outcome),
    MUSTER_JOB_EXIT_CODE: "code" in outcome.result ? String(outcome.result.code) : "",
  };
}

function toStateName({ result, stop }: AttemptOutcome): string {
  if (result.kind === "lost") return "lost";
  if (stop) return STATES_BY_STOP_REASON[stop];
  return isZeroExit(result) ? "succeeded" : "failed";
}

export function hasSucceeded({ result, stop }: AttemptOutcome): boolean {
  return !stop && isZeroExit(result);
}

export function isZeroExit(result: ProcessResult): boolean {
  return result.kind === "exit" && result.code === 0;
}

/**
 * The kernel kills only one process for lack of memory, and the rest may go on to exit 0 with its output cut short, as
 * in `sort | gzip`. The step then counts as killed itself.
 */
export function blameMemory(result: ProcessResult): ProcessResult {
  if (result.kind !== "exit") return result;
  return { ...result, ...(result.code === 0 && { code: 137, signal: "SIGKILL" }), outOfMemory: true };
}

/** Returns how a hook failed, as words to follow its name, or undefined if it did not fail. */
export function describeHookFailure(result: ProcessResult): string | undefined {
  if ("message" in result) return `failed: ${result.message}`;
  if (result.kind !== "exit" || result.code === 0) return undefined;
  return result.signal ? `was killed by ${result.signal}` : `exited with code ${result.code}`;
}
