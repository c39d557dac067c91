/** Returns the message of any thrown value, without the `[code]` that Connect puts in front. */
export function getErrorMessage(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // Node reports a failed connection to a name with several addresses as an AggregateError with no message.
  if (error instanceof AggregateError && !error.message) return getErrorMessage(error.errors[0]);
  const message = "rawMessage" in error ? String(error.rawMessage) : error.message;
  return message || (error.cause ? getErrorMessage(error.cause) : error.message);
}

/** The code of a system or database error, such as ENOENT, wherever it is in the chain of causes. */
export function getErrorCode(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return "code" in error && typeof error.code === "string" ? error.code : getErrorCode(error.cause);
}

/** A mistake in what a user has typed or written. The command line has an exit code of its own for it. */
export class UsageError extends Error {}
