import { getErrorMessage } from "../../../../model/errors.js";
import { isRetryable } from "../../../../model/refusal.js";
import { printable, truncate } from "../../../../model/text.js";
import type { Transaction } from "../../../platform/db/database.js";

const MAX_CAUSE_LENGTH = 300;
const FIRST_WAIT_MS = 1000;
const MAX_WAIT_MS = 300_000;

export function describeFailure(error: unknown): string {
  return printable(truncate(getErrorMessage(error), MAX_CAUSE_LENGTH));
}

export function computeBackoffMs(earlierTries: number): number {
  return Math.min(FIRST_WAIT_MS * 2 ** earlierTries, MAX_WAIT_MS);
}

/** Runs a part of a transaction. If that is refused, it undoes only that part, and returns the reason. */
export async function catchRefusal(tx: Transaction, work: () => Promise<unknown>): Promise<string | undefined> {
  await tx.script("savepoint part");
  try {
    await work();
    await tx.script("release part");
    return undefined;
  } catch (error) {
    if (isRetryable(error)) throw error;
    await tx.script("rollback to part; release part");
    return getErrorMessage(error);
  }
}
