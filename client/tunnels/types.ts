import type { Readable, Writable } from "node:stream";

export interface TunnelOptions {
  /** Cuts the tunnel, while it opens or later. */
  signal?: AbortSignal;
}

export interface ExecOptions extends TunnelOptions {
  /** Gives the command a terminal, whose TERM is `type`. All its output then comes on `stdout`. */
  terminal?: { rows: number; columns: number; type?: string };
}

/** A command that runs in a job. As with a child process, output that nobody reads holds it up. */
export interface RemoteCommand {
  readonly stdin: Writable;
  readonly stdout: Readable;
  readonly stderr: Readable;
  /** Its exit code, as a shell has it. Rejects if the tunnel was cut, which also kills the command. */
  readonly exited: Promise<number>;
  resize(size: { rows: number; columns: number }): void;
  kill(): void;
}
