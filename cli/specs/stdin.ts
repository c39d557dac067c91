import { fstatSync } from "node:fs";
import { Interactive } from "../../proto/gen/muster/v1/job_pb.js";
import { note, UsageError } from "../terminal/failure.js";
import { isStdinTaken } from "./text-files.js";

type StdinFlags = Partial<Record<"interactive" | "tty" | "detach", boolean>>;

/** Decides from the flags of `run` what the job has as its stdin. Call it once the job's files have been read. */
export function chooseInteractive({ interactive, tty, detach }: StdinFlags): Interactive {
  if (tty && !interactive) throw new UsageError("-t needs -i; give -it for a shell");
  if (!interactive) {
    // Stdin is not read to see whether it holds anything, since it may be a script's, as in a `while read` loop.
    if (!isStdinTaken() && isStdinRedirected())
      note("stdin is not passed on to the job; give -i to do that, or </dev/null to silence this");
    return Interactive.UNSPECIFIED;
  }
  if (detach) throw new UsageError("-i does not go with --detach; to give a detached job a file, use --input");
  if (isStdinTaken()) throw new UsageError("-i passes stdin on to the job, so no other flag can read it; use a file");
  if (tty) requireTerminalInput();
  return tty ? Interactive.TERMINAL : Interactive.PIPE;
}

/** A job's terminal cannot be told that the input has ended, so its command would wait for ever. */
export function requireTerminalInput(): void {
  if (!process.stdin.isTTY)
    throw new UsageError("-it needs a terminal on stdin; to pass a file or a pipe, give only -i");
}

function isStdinRedirected(): boolean {
  const stats = fstatSync(0);
  // The pipes that Node and ksh make are sockets.
  return stats.isFIFO() || stats.isSocket() || (stats.isFile() && stats.size > 0);
}
