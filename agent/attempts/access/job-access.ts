import type { Readable, Writable } from "node:stream";
import type { TerminalSize } from "../../supervisor/common/protocol.js";

export type { TerminalSize };

/** What tunnels can do with a running attempt. The methods reject with messages that are meant for the user. */
export interface JobAccess {
  /** Finds where this machine can reach one of the job's ports. It refuses a port that the job did not declare. */
  findAddress(port: number): Promise<{ hosts: string[]; port: number }>;
  /** Starts a command in the job's folder, environment and isolation. It ends with the job at the latest. */
  exec(request: ExecRequest): Promise<ExecSession>;
  /**
   * Resolves when the command of an interactive job has started, which it does not do once the client is `gone`. Killing
   * the session stops a job that still needs it.
   */
  attach(terminal: ExecRequest["terminal"], gone: AbortSignal): Promise<ExecSession>;
  /** Aborts when the job's processes are gone. It is a signal because, unlike a promise, that lets a listener leave. */
  closed: AbortSignal;
}

export interface ExecRequest {
  argv: string[];
  terminal?: TerminalSize & { type: string };
}

/** A `muster job exec` command that runs beside a job. With a terminal, all its output is on `stdout`. */
export interface ExecSession {
  stdin: Writable;
  stdout: Readable;
  stderr: Readable;
  resize(size: TerminalSize): void;
  /** The exit code as a shell reports it: 128 plus the number of a signal, or 127 for a missing program. */
  exited: Promise<number>;
  kill(): void;
}
