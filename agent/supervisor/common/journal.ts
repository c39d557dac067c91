import { closeSync, constants, mkdirSync, openSync, readFileSync, writeFileSync } from "node:fs";
import type { JsonValue } from "@bufbuild/protobuf";
import { getErrorCode } from "../../../model/errors.js";
import type { Resources } from "../../../model/resources.js";
import type { ResourceUsage } from "../../../model/usage.js";
import { pause } from "../../../model/waiting.js";

export const JOURNALS_FOLDER = "attempts";
const MAX_READ_TRIES = 300;
const READ_RETRY_MS = 200;

/**
 * What is known of an attempt on disk. The file is JSON lines, each of which adds keys to this object. The supervisor
 * writes `launched`, `leader`, `up` and, if it holds the attempt, `signalled` and `ended`. The agent writes the rest.
 * No secret goes in. Later versions read these keys, so none may be renamed.
 *
 * Each attempt has a file of its own. A shared one would save little, and would have to be compacted while two processes
 * append to it, even on a full disk.
 */
export interface Journal {
  /** The allocation, and the agent's ID and place (its boot and folder) when it was accepted. */
  recorded?: { jobId: string; number: number; agentId: string; place: string };
  holding?: ReservedResources;
  /**
   * The part of the job's spec that its kind needs to save its results, as Protobuf JSON. Absent if there is nothing to
   * save.
   */
  toCollect?: JsonValue;
  /** Whatever else the job's kind wants to remember. */
  notes?: JsonValue;
  /** The attempt is left to finish even when the server has given up on it. */
  outlivesLoss?: true;
  /**
   * How the agent stops the attempt should the supervisor die. Without this, it is killed. `depth` is its last step's.
   */
  gracefulStop?: { stopSignal: string; graceMs: number; depth: number };
  /** Set if the job has secrets or identity tokens. `identities` has the audience of each token, by its variable. */
  credentials?: { hasSecrets: boolean; identities: Record<string, string> };
  /**
   * The executor's name, written before it prepares anything, so that a later agent knows what to remove. Absent for an
   * attempt that runs directly on the agent's machine.
   */
  executor?: string;
  /** The ports and probe of a job that has any. Journals of version 0.1.0 use this key, so it keeps its name. */
  reach?: NetworkConfig;
  /**
   * Written before the first process is started, so an attempt without it has certainly not run. `at` is on the monotonic
   * clock, and version 0.1.0 did not write it.
   */
  launched?: { marker: string[]; at?: number };
  /** The first process of the step or hook that started last. */
  leader?: LeaderProcess;
  /** The attempt has been sent its stop signal. */
  signalled?: true;
  /** The last step has started, and the after-start hook has succeeded. */
  up?: true;
  /** What the probe last said, so that the job stays ready through a restart of the agent. */
  ready?: boolean;
  ended?: EndRecord;
  collected?: Collected;
}

/** An attempt's share of the agent's resources, which it keeps until its processes are gone. */
export interface ReservedResources {
  resources: Resources;
  gpus: string[];
}

/** Where an attempt can be reached while it runs. */
export interface NetworkConfig {
  ports: number[];
  /** The `ready` field of the job's spec. */
  probe: string;
  /** Only version 0.1.0 wrote this, in place of `Journal.executor`. */
  inContainer?: boolean;
  /** The IDs of the sockets that listened on those ports before the launch. */
  earlierSockets?: string[];
}

export interface Collected {
  /** Lines for the end of the job's stderr. */
  warnings: string[];
  /** What could not be saved, and why. */
  unsaved?: string;
}

export interface LeaderProcess {
  pid: number;
  /** Tells the process from a later one with the same pid. */
  startTime: string | undefined;
}

export type StopReason = "cancel" | "timeout" | "shutdown" | "lease" | "disowned" | "detached";

export type ProcessResult =
  /** If `hook` is set, this is the exit of that hook, which failed the attempt. */
  | { kind: "exit"; code: number; signal?: string; hook?: string; outOfMemory?: boolean }
  | { kind: "launch failure"; code: number; message: string }
  | { kind: "never launched" }
  | { kind: "lost"; message: string; confirmedDead: boolean };

export interface AttemptOutcome {
  result: ProcessResult;
  stop?: StopReason;
  /** Set only where it is certain that the last step was never started. */
  beforeLastStep?: true;
}

export interface EndRecord extends AttemptOutcome {
  /** The position at the end of the spool, where it is known. */
  logEnd?: number;
  usage?: ResourceUsage;
}

export function locateJournal(key: string): string {
  return `${JOURNALS_FOLDER}/${key}.journal`;
}

export function createJournal(key: string, entry: Journal): void {
  const write = () => writeFileSync(locateJournal(key), formatLine(entry), { mode: 0o600 });
  try {
    write();
  } catch {
    mkdirSync(JOURNALS_FOLDER, { recursive: true, mode: 0o700 });
    write();
  }
}

/** Throws if the journal is gone, rather than bring back an attempt that the agent has cleaned up. */
export function appendJournal(key: string, entry: Journal): void {
  const file = openSync(locateJournal(key), constants.O_WRONLY | constants.O_APPEND);
  try {
    writeFileSync(file, formatLine(entry));
  } finally {
    closeSync(file);
  }
}

export function readJournal(key: string): Journal {
  return readJournalFile(locateJournal(key));
}

export function readJournalFile(path: string): Journal {
  try {
    return Object.assign({}, ...readFileSync(path, "utf8").split("\n").map(parseLine));
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return {};
    throw error;
  }
}

/** For when giving up would lose a job. The likely causes, such as running out of descriptors, pass by themselves. */
export async function readJournalWithRetries(key: string): Promise<Journal> {
  for (let tries = 1; ; tries++) {
    try {
      return readJournal(key);
    } catch {
      if (tries === MAX_READ_TRIES) return {};
      await pause(READ_RETRY_MS);
    }
  }
}

/** The newline goes in front, to cut off whatever a full disk left of the entry before. */
function formatLine(entry: Journal): string {
  return `\n${JSON.stringify(entry)}`;
}

function parseLine(text: string): Journal {
  try {
    return text ? (JSON.parse(text) as Journal) : {};
  } catch {
    return {};
  }
}
