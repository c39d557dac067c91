import { existsSync, fchownSync } from "node:fs";
import type { Readable, Writable } from "node:stream";
import { quoted } from "../../../model/text.js";
import type { ResourceUsage } from "../../../model/usage.js";
import type { ProcessResult } from "../common/journal.js";
import type { ProcessInvocation, Step, TerminalSize } from "../common/protocol.js";
import type { Reaper } from "../processes/reaper.js";
import type { Output } from "./lazy-pipe.js";
import type { Libc } from "./libc.js";
import { diagnoseProgram } from "./unstartable.js";

const FILE_ERROR_CODES = ["ENOENT", "ENOTDIR", "EACCES", "ENOEXEC", "EISDIR", "ELOOP", "ENAMETOOLONG", "ELIBBAD"];

export interface LaunchedProcess {
  /** This is also the ID of its process group. Undefined if the process could not be started. */
  pid: number | undefined;
  stdin?: Writable;
  stdout: Output | undefined;
  stderr: Output | undefined;
  /** Descriptor 3, for a step that `reportsEnd`. */
  report?: Readable;
  /** Resolves when the process has exited, whoever still holds its output. */
  exited: Promise<ProcessResult>;
  /** Resolves at the exit, with what the process and the children that it waited for have used. */
  usage?: Promise<ResourceUsage | undefined>;
  resize?(size: TerminalSize): void;
}

/** A pipe, or a terminal of that size. A terminal carries all the output too. */
export type StdinSource = "pipe" | TerminalSize;

/** Starts a step as the leader of a new session. */
export type Launcher = (step: Step, input?: StdinSource) => LaunchedProcess;

export interface LaunchTools {
  launcher: Launcher;
  reaper: Reaper;
  libc: Libc | undefined;
  /** Set where the launcher cannot tell every signal from an exit. It wraps a step in a parent that can. */
  watchExit?: (step: Step) => Step;
}

export function createUnstartedChild(result: ProcessResult): LaunchedProcess {
  return { pid: undefined, stdout: undefined, stderr: undefined, exited: Promise.resolve(result) };
}

export function giveOutputToJobUser({ outputOwner }: Step, pipe: number): void {
  if (outputOwner !== undefined) fchownSync(pipe, outputOwner, -1);
}

/** `cause` is the name of an error, such as ENOENT. The exit codes are those that a shell would give. */
export function buildLaunchFailure(invocation: ProcessInvocation, cause: string): ProcessResult {
  const {
    argv: [program = ""],
    cwd,
  } = invocation;
  const failure = (code: number, problem: string): ProcessResult => {
    return { kind: "launch failure", code, message: `cannot run ${quoted(program)}: ${problem}` };
  };
  if (!existsSync(cwd)) return failure(125, "the folder to run it in has gone");
  const diagnosis = FILE_ERROR_CODES.includes(cause) ? diagnoseProgram(invocation) : undefined;
  if (diagnosis) return diagnosis;
  if (["ENOENT", "ENOTDIR"].includes(cause)) return failure(127, "not found on the agent");
  if (["EACCES", "ENOEXEC", "EISDIR"].includes(cause)) return failure(126, "it is not executable");
  return failure(125, cause === "EMFILE" ? "the agent has too many open files (EMFILE)" : cause);
}
