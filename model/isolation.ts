/** Says in a few words how an agent with these features isolates its jobs. */
export function describeIsolation(features: string[]): string {
  if (features.includes("account-only")) return "by account";
  if (features.includes("isolation")) return "on";
  return features.includes("no-isolation") ? "off, for everyone's jobs" : "unavailable, so only admins' jobs";
}

/** Says where an agent with these features makes limits of a job's `cpu` and `memory`. */
export function describeLimits(features: string[]): string {
  if (features.includes("limits")) return "enforced";
  return features.includes("containers") ? "in containers" : "not enforced";
}
