import { CommanderError } from "commander";
import { getErrorMessage, UsageError } from "../../model/errors.js";
import { EXIT } from "../../model/exit-codes.js";
import { refusalOf } from "../../model/refusal.js";
import { printable } from "../../model/text.js";
import { progressLine } from "./progress-line.js";

export { UsageError };

let failureCode: number = EXIT.failure;
let usageCode: number = EXIT.usage;
let showsStacks = false;

/**
 * Makes Muster's own failures exit with 125. A command that passes on a job's exit code needs this, since 1 would be
 * taken for the job's.
 */
export function useMusterFailureCode(): void {
  failureCode = EXIT.muster;
}

/** Makes usage errors exit with 1. The `tf` commands need this, since there 2 means that a plan has changes. */
export function useFailureCodeForUsage(): void {
  usageCode = EXIT.failure;
}

export function showStacks(): void {
  showsStacks = true;
}

export function chooseExitCode(error: unknown): number {
  const isRefusedValue = failureCode === EXIT.failure && refusalOf(error) === "invalid";
  return error instanceof UsageError || error instanceof CommanderError || isRefusedValue ? usageCode : failureCode;
}

export function reportFailure(error: unknown): void {
  note(getErrorMessage(error).replace(/\s*\n\s*/g, " "));
  if (showsStacks) console.error(error);
}

/** Prints one line of Muster's own on stderr. */
export function note(message: string): void {
  progressLine.clear();
  process.stderr.write(`muster: ${printable(message)}\n`);
}
