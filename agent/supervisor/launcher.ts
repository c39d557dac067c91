import type { ChildProcess } from "node:child_process";
import { subscribe } from "node:diagnostics_channel";
import { closeSync, existsSync } from "node:fs";
import { constants } from "node:os";
import type { Readable } from "node:stream";
import { execa, type Options } from "execa";
import { codeOf, messageOf } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import type { Result } from "./journal.js";
import type { Pipes } from "./pipes.js";
import type { Step } from "./protocol.js";

export interface Child {
  /** Also its process group's. Undefined if it could not be started. */
  pid: number | undefined;
  stdout: Readable | undefined;
  stderr: Readable | undefined;
  /** Resolves when the process has exited, whoever still holds its output. */
  exited: Promise<Result>;
}

/** Starts a step as the leader of a new session, with no input. */
export type Launcher = (step: Step) => Child;

export function execaLauncher(pipes: Pipes): Launcher {
  // Out of descriptors, execa throws a TypeError before it listens, and the child's own error would end the process.
  subscribe("child_process", (message) => (message as { process: ChildProcess }).process.on("error", () => {}));
  return ({ argv: [program = "", ...args], cwd, env }) => {
    const [out, err] = [pipes.open(), pipes.open()];
    const stdio = ["ignore", out?.writer ?? "pipe", err?.writer ?? "pipe"] as Options["stdio"];
    const options = { cwd, env, stdio, extendEnv: false, detached: true, cleanup: false, buffer: false, reject: false };
    try {
      const child = execa(program, args, options);
      const exited = new Promise<Result>((resolve) => {
        if (child.pid !== undefined) child.once("exit", (code, signal) => resolve(exitOf(code, signal)));
        else void child.then((failure) => resolve(launchFailure(program, cwd, failure)));
      });
      const stdout = out?.reader ?? child.stdout ?? undefined;
      return { pid: child.pid, stdout, stderr: err?.reader ?? child.stderr ?? undefined, exited };
    } catch (error) {
      return {
        pid: undefined,
        stdout: out?.reader,
        stderr: err?.reader,
        exited: Promise.resolve(launchFailure(program, cwd, error)),
      };
    } finally {
      for (const pipe of [out, err]) if (pipe) closeSync(pipe.writer);
    }
  };
}

function exitOf(code: number | null, signal: NodeJS.Signals | null): Result {
  return signal ? { kind: "exit", code: 128 + constants.signals[signal], signal } : { kind: "exit", code: code ?? 0 };
}

/** The codes are a shell's. */
function launchFailure(program: string, cwd: string, error: unknown): Result {
  const failure = (code: number, problem: string): Result => {
    return { kind: "launch failure", code, message: `cannot run ${quoted(program)}: ${problem}` };
  };
  const code = codeOf(error);
  if (!existsSync(cwd)) return failure(125, "the folder to run it in has gone");
  if (code === "ENOENT" || code === "ENOTDIR") return failure(127, "not found on the agent");
  if (code === "EACCES" || code === "ENOEXEC" || code === "EISDIR") return failure(126, "it is not executable");
  if (/stdio is not iterable/.test(messageOf(error))) return failure(125, "the agent has too many open files (EMFILE)");
  // execa's own message repeats the whole command line.
  return failure(125, code ?? messageOf(error).slice(0, 200));
}
