import { type Outcome, StopCause } from "../proto/gen/muster/v1/agent_service_pb.js";
import { EXIT } from "./exit-codes.js";
import type { FinalStateName } from "./states.js";
import { formatDuration } from "./units.js";

/** How an attempt or a job ended. */
export interface Ending {
  state: FinalStateName;
  reason: string;
  exitCode: number | null;
  /** The command exited by itself and nothing else went wrong, so the reason says no more than the exit code. */
  plainExit?: boolean;
}

export interface OutcomeContext {
  agentName: string;
  canceledBy: string | null;
  timeoutMs: number | null;
}

/** Decides an attempt's final state, and words its reason. */
export function interpretOutcome(outcome: Outcome, context: OutcomeContext): Ending {
  const ending = analyzeOutcome(outcome, context);
  return ending.state === "lost" ? { ...ending, reason: formatLoss(ending.reason) } : ending;
}

/** Says what happened, without naming the state that follows from it. */
export function describeOutcome(outcome: Outcome, context: OutcomeContext): string {
  return analyzeOutcome(outcome, context).reason;
}

/** An attempt whose files were not saved cannot succeed, but any other state is kept. */
function analyzeOutcome(outcome: Outcome, context: OutcomeContext): Ending {
  const ending = analyzeResult(outcome, context);
  if (!outcome.unsaved) return ending;
  const reason = `${ending.reason}; ${outcome.unsaved}`;
  if (ending.state === "succeeded") return { state: "failed", reason, exitCode: EXIT.muster };
  return { state: ending.state, reason, exitCode: ending.exitCode };
}

/** If Muster stopped the attempt, the cause of the stop decides its state, even if it exited with code 0. */
function analyzeResult({ result, stopCause }: Outcome, context: OutcomeContext): Ending {
  if (result.case === "lost") return { state: "lost", reason: result.value.message, exitCode: null };
  if (result.case === "launchFailure") {
    return { state: "failed", reason: result.value.message, exitCode: result.value.code };
  }
  if (result.case !== "exit") {
    // The server refuses to start a canceled job, so the agent may never have heard of the cancel.
    const stop = describeStop(context.canceledBy === null ? stopCause : StopCause.CANCEL, context);
    if (!stop) return { state: "lost", reason: `agent ${context.agentName} never launched it`, exitCode: null };
    return { state: stop.state, reason: `${stop.reason} before it started`, exitCode: null };
  }
  const { code, signal, hook, outOfMemory } = result.value;
  const how = signal ? `killed by ${signal}` : `exited with code ${code}`;
  const plain = hook ? `${hook} ${signal ? "was " : ""}${how}` : how;
  const ranOutOfMemory = outOfMemory && code !== 0;
  // The kernel may have killed only a child of the command, which the agent reports as it does the command's own death.
  const victim = signal && !hook ? "a process was killed" : plain;
  const exit = ranOutOfMemory ? `ran out of memory: ${victim}` : plain;
  const stop = describeStop(stopCause, context);
  if (stop) return { state: stop.state, reason: `${stop.reason} (${exit})`, exitCode: code };
  const plainExit = !signal && !hook && !ranOutOfMemory;
  return { state: code === 0 && !hook ? "succeeded" : "failed", reason: exit, exitCode: code, plainExit };
}

function describeStop(cause: StopCause, { agentName, canceledBy, timeoutMs }: OutcomeContext) {
  const stops: Record<StopCause, Omit<Ending, "exitCode"> | undefined> = {
    [StopCause.UNSPECIFIED]: undefined,
    [StopCause.CANCEL]: { state: "canceled", reason: `canceled by ${canceledBy ?? "a user"}` },
    [StopCause.TIMEOUT]: { state: "timed_out", reason: `timed out after ${formatDuration(timeoutMs ?? 0)}` },
    [StopCause.SHUTDOWN]: { state: "canceled", reason: `canceled by the shutdown of agent ${agentName}` },
    [StopCause.LEASE]: { state: "lost", reason: `agent ${agentName} could not renew its lease, and stopped it` },
    [StopCause.DISOWNED]: { state: "lost", reason: `agent ${agentName} had been given up on, and stopped it` },
    [StopCause.DETACHED]: { state: "canceled", reason: "canceled by the loss of the connection to its stdin" },
  };
  return stops[cause];
}

function formatLoss(cause: string): string {
  return `lost: ${cause}`;
}

export function buildLostEnding(cause: string): Ending {
  return { state: "lost", reason: formatLoss(cause), exitCode: null };
}

export function buildCanceledEnding(canceledBy: string, attempts: number): Ending {
  const when = attempts === 0 ? "before it started" : `before attempt ${attempts + 1}`;
  return { state: "canceled", reason: `canceled by ${canceledBy} ${when}`, exitCode: null };
}
