import type { MemberCounts } from "../proto/gen/muster/v1/job_pb.js";

/** As in "2 succeeded, 1 failed, 3 running". */
export function describeCounts(members: MemberCounts): string {
  const { succeeded, failed, timedOut, lost, canceled, running, allocated, queued, blocked } = members;
  const counts = {
    succeeded,
    failed,
    "timed out": timedOut,
    lost,
    canceled,
    running,
    queued: queued + allocated,
    blocked,
  };
  return Object.entries(counts)
    .flatMap(([state, count]) => (count > 0 ? `${count} ${state}` : []))
    .join(", ");
}

export function countEnded({ succeeded, failed, timedOut, lost, canceled }: MemberCounts): number {
  return succeeded + failed + timedOut + lost + canceled;
}
