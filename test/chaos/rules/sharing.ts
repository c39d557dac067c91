import type { Evidence, GuestEvidence } from "../evidence.js";

export const FAIR_SHARE_RULE = {
  promise: 2,
  name: "a user who holds nothing gets the next slot",
  breaches: ({ guest }: Evidence) => (guest ? listBreaches(guest) : []),
};

function listBreaches({ jobs, allocations, clientError }: GuestEvidence): string[] {
  const overtakings = jobs.flatMap(({ id, acceptedAt }) => {
    const index = allocations.findIndex(({ jobId }) => jobId === id);
    if (index < 0) return `${id} was never allocated`;
    // A pass that began after the job was accepted has seen it. A job that has reserved room may keep its turn.
    return allocations
      .slice(0, index)
      .filter(({ at, mayReserve }) => at > acceptedAt && at !== allocations[index].at && !mayReserve)
      .map(({ jobId }) => `${jobId} was allocated ahead of ${id}`);
  });
  return clientError ? [...overtakings, `the second user gave up: ${clientError}`] : overtakings;
}
