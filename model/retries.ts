/** As `JobSpec.retries`. */
export const UNLIMITED = -1;

export function mostAttempts(retries: number): number {
  return retries === UNLIMITED ? Number.POSITIVE_INFINITY : retries + 1;
}

/** Undefined for none. */
export function formatRetries(retries: number): string | undefined {
  if (retries === 0) return undefined;
  return retries === UNLIMITED ? "unlimited" : String(retries);
}
