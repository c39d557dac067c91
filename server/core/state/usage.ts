import { create } from "@bufbuild/protobuf";
import type { ResourceUsage } from "../../../model/usage.js";
import { type Usage, UsageSchema } from "../../../proto/gen/muster/v1/job_pb.js";

// These bounds keep whatever an agent reports from overflowing a batch's sum, or failing the reports that came with it.
const MAX_CPU_SECONDS = 1e12;
const MAX_PEAK_BYTES = 2 ** 50;

export function readReportedUsage(usage: Usage | undefined): ResourceUsage | undefined {
  const clamp = (value: number, max: number) => Math.min(Math.max(value || 0, 0), max);
  return (
    usage && {
      cpuSeconds: clamp(usage.cpuSeconds, MAX_CPU_SECONDS),
      peakMemoryBytes: clamp(Number(usage.peakMemoryBytes), MAX_PEAK_BYTES),
    }
  );
}

export function describeUsage(row: { cpuSeconds: number | null; peakMemoryBytes: number | null } | undefined) {
  if (!row || row.cpuSeconds === null) return undefined;
  return create(UsageSchema, { cpuSeconds: row.cpuSeconds, peakMemoryBytes: BigInt(row.peakMemoryBytes ?? 0) });
}
