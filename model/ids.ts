// No i, l, o or u, so that an ID survives being read aloud.
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";
const TIME_LENGTH = 7;
const RANDOM_LENGTH = 11;

type IdKind =
  | "job"
  | "batch"
  | "pipeline"
  | "agent"
  | "token"
  | "schedule"
  | "webhook"
  | "machine"
  | "person"
  | "grant"
  | "rule"
  | "repo";

// Random bytes are fetched in bulk, because one call for them takes longer than the rest of making an ID.
let entropy: number[] = [];

/** An ID starts with the second it was made in, which keeps new rows together in an index. */
export function newId(kind: IdKind): string {
  let id = "";
  for (let time = Math.floor(Date.now() / 1000); id.length < TIME_LENGTH; time = Math.floor(time / 32)) {
    id = ALPHABET[time % 32] + id;
  }
  if (entropy.length < RANDOM_LENGTH) entropy = [...crypto.getRandomValues(new Uint8Array(100 * RANDOM_LENGTH))];
  for (const value of entropy.splice(-RANDOM_LENGTH)) id += ALPHABET[value % 32];
  return `${kind}_${id}`;
}

export function isBatchId(id: string): boolean {
  return id.startsWith("batch_");
}

export function isPipelineId(id: string): boolean {
  return id.startsWith("pipeline_");
}

/** The alphabet has no `i`, so a member's ID cannot collide with any other. */
export function toMemberId(batchId: string, index: number): string {
  return `job_${batchId.slice("batch_".length)}i${index}`;
}

/** The reverse of `toMemberId`. It returns undefined for any other ID. */
export function getBatchId(memberId: string): string | undefined {
  const [, suffix] = /^job_([^i]+)i\d+$/.exec(memberId) ?? [];
  return suffix && `batch_${suffix}`;
}

export interface AllocationId {
  jobId: string;
  number: number;
}

/** Names an allocation in maps and on an agent's disk. */
export function toAllocationKey({ jobId, number }: AllocationId): string {
  return `${jobId}.${number}`;
}
