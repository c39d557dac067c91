// The records that the checker examines. Every time is on the clock of clock.ts.
import type { JobStateName } from "../../model/states.js";

export interface Evidence {
  /** The longest outage that may stop no job, and the time that an agent may need to get back in touch after one. */
  timing: { toleratedMs: number; recoveryMs: number };
  /** The limit of the pool. One user submits all the jobs but those of the guest. */
  maxPerUser?: number;
  jobs: JobEvidence[];
  faults: Fault[];
  /** Servers and agents that exited by themselves. */
  crashes: string[];
  /** The IDs of listed jobs that no client was told of. */
  strangers: string[];
  /** Absent if the run had none, for want of the engines. */
  applies?: ApplyEvidence[];
  /** Absent if the run had no jobs of its own. */
  pipelines?: PipelineEvidence[];
  /** Absent if the run had no jobs of its own. */
  guest?: GuestEvidence;
  /** How many claims became attempts, and how many went back to the queue. No rule needs this. */
  claims?: { started: number; givenBack: number };
}

/** A second user's jobs, which all ask for one agent. These times are on the wall clock, as the database's are. */
export interface GuestEvidence {
  jobs: { id: string; acceptedAt: number }[];
  /** Every allocation to that agent, in order, with the time at which its pass began. */
  allocations: { jobId: string; at: number; mayReserve: boolean }[];
  clientError?: string;
}

/** One plan and its apply, in a workspace of their own. */
export interface ApplyEvidence {
  workspace: string;
  engine: string;
  /** The apply's final state. Absent if the plan did not succeed. */
  ending?: JobStateName;
  /** The resources that recorded their own creation. */
  created: string[];
  /** The resources in the workspace's current state after the run. */
  inState: string[];
  held: boolean;
  clientError?: string;
}

/** One pipeline, with each of its retries. */
export interface PipelineEvidence {
  name: string;
  /** The pipeline and then its retries, each with the state that it had when its client saw it end, and after the run. */
  runs: { id: string; toldState: JobStateName; exitCode?: number; finalState?: JobStateName }[];
  /** In the order of their runs. */
  jobs: PipelineJob[];
  /** By the ID of each job that was approved or rejected. */
  decisions: Record<string, { approved: boolean; sentAt: number }>;
  clientError?: string;
}

export interface PipelineJob {
  id: string;
  name: string;
  /** Its name and index, which its retries have too. */
  slot: string;
  /** The index of the run that made it. */
  run: number;
  state: JobStateName;
  skipped: boolean;
  retryOf: string;
  retriedAs: string;
  /** By its own notes. `got` has the IDs of the jobs whose artifacts it started with. */
  starts: { at: number; got: string[] }[];
  endedAt?: number;
}

/** What ties a job to other jobs, or to an agent. */
export interface Ties {
  group?: { name: string; limit: number };
  agent?: string;
  gpus?: number;
  exclusive?: boolean;
  /** Names of jobs and batches. */
  needs?: string[];
  /** It leaves an artifact that has its name and attempt. */
  saves?: boolean;
  batch?: { count: number; maxParallel?: number; maxFailures?: number; allOrNothing?: boolean };
}

export interface JobEvidence {
  name: string;
  asked: { retries: number; fenced: boolean; timeoutMs?: number; batchName?: string } & Ties;
  /** The ID that the submission returned. */
  id?: string;
  /** Calls about this job that the typed client gave up on. */
  clientErrors: string[];
  cancel?: { sentAt: number; reply?: Sighting };
  sightings: Sighting[];
  /** What the job wrote about itself, in order. */
  trace: Note[];
  /** The job's own copy of its output, by attempt. */
  printed: Record<number, Streams>;
  /** What a client received that followed it through the faults. */
  followed?: Log;
  /** What a client received after the run. */
  stored: Log;
  /** The job as the server finally reported it. */
  record?: JobRecord;
  /** Its processes that were alive after the run. */
  survivors: number[];
  /** What tokens with no right to it were able to do. */
  trespasses: string[];
}

export interface Note {
  at: number;
  attempt: number;
  pid: number;
  /** How much it had printed for certain. */
  bytes: Record<StreamName, number>;
  event: "start" | "tick" | "child" | "signal" | "end" | "token" | "call";
  details: string[];
}

/** A job as a client was told of it, at some moment between the two times. */
export interface Sighting {
  askedAt: number;
  toldAt: number;
  state: JobStateName;
  attempt: number;
  exitCode?: number;
  reason: string;
}

export interface JobRecord {
  state: JobStateName;
  exitCode?: number;
  reason: string;
  attempts: AttemptRecord[];
  /** Processor seconds, with 0 for none. Absent for a job that was only listed. */
  usage?: { total: number; byAttempt: Record<number, number> };
}

export interface AttemptRecord {
  number: number;
  agent: string;
  state: JobStateName;
  exitCode?: number;
  reason: string;
  startedAt: number;
  endedAt: number;
  /** It is known to have been claimed ahead. */
  claimed?: boolean;
}

export const STREAMS = ["stdout", "stderr"] as const;
export type StreamName = (typeof STREAMS)[number];
export type Streams = Record<StreamName, Buffer>;

/** By attempt. */
export type Log = Record<number, Reading>;

export interface Reading extends Streams {
  /** The reader was warned that the end may be missing. */
  incomplete: boolean;
  /** Records whose offset was not the number of bytes before them, or that stood for dropped bytes. */
  misplaced: number;
}

export type Part =
  "server" | "agent" | "supervisor" | "database" | "store" | "agent link" | "client link" | "database link" | "harness";
export type Action = "kill" | "restart" | "freeze" | "cut" | "refuse" | "drop" | "forget" | "delay" | "stall";

export interface Fault {
  part: Part;
  /** The server or agent that the part belongs to, if any. */
  owner: string;
  action: Action;
  from: number;
  /** When the part worked again, start-up included. */
  to: number;
}

export function notesOf({ trace }: JobEvidence, attempt: number, event?: Note["event"]) {
  return trace.filter((note) => note.attempt === attempt && (!event || note.event === event));
}

export function attemptsOf({ record }: JobEvidence) {
  return record?.attempts ?? [];
}
