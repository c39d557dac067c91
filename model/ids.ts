// No i, l, o or u, so that an ID survives being read aloud.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";
const TIME_LENGTH = 7;
const RANDOM_LENGTH = 11;

/** An ID starts with the second it was made in, which keeps new rows together in an index. */
export function newId(kind: "job" | "batch" | "agent" | "token" | "schedule" | "webhook"): string {
  const digits = [
    ...Math.floor(Date.now() / 1000)
      .toString(32)
      .padStart(TIME_LENGTH, "0"),
  ];
  const time = digits.map((digit) => Number.parseInt(digit, 32));
  const random = crypto.getRandomValues(new Uint8Array(RANDOM_LENGTH));
  return `${kind}_${[...time, ...random].map((value) => ALPHABET[value % 32]).join("")}`;
}

export function isBatchId(id: string): boolean {
  return id.startsWith("batch_");
}

/** No other ID has an `i` in it. */
export function memberId(batchId: string, index: number): string {
  return `job_${batchId.slice("batch_".length)}i${index}`;
}

export interface AllocationId {
  jobId: string;
  number: number;
}

/** Names an allocation in maps and on an agent's disk. */
export function allocationKey({ jobId, number }: AllocationId): string {
  return `${jobId}.${number}`;
}
