import { constants } from "node:os";
import type { ResourceUsage } from "../../../model/usage.js";
import type { ProcessResult } from "../common/journal.js";
import { decodeRusage } from "../usage/rusage.js";
import { type Libc, OPAQUE_BYTES, WNOHANG } from "./libc.js";

export interface CollectedExit {
  result: ProcessResult;
  usage: ResourceUsage | undefined;
}

// On the others, the layout of `struct rusage` depends on the C library.
const HAS_64_BIT_WORDS = process.arch.endsWith("64");

/**
 * Collects the exits of children that Node does not know of. It waits for any child rather than polling each, so it
 * would also take the exit of one that Node had started. While it is in use, only Node's synchronous calls may start
 * programs.
 */
export class ExitCollector {
  readonly #waiting = new Map<number, (exit: CollectedExit) => void>();
  readonly #status = new Int32Array(1);
  readonly #rusage = Buffer.alloc(OPAQUE_BYTES);
  readonly #rusageWords = new BigInt64Array(this.#rusage.buffer, this.#rusage.byteOffset, 5);

  constructor(private readonly libc: Libc) {
    process.on("SIGCHLD", () => this.#collect());
  }

  /** Must be called in the turn of the event loop that started the child. */
  waitFor(pid: number): Promise<CollectedExit> {
    return new Promise((resolve) => this.#waiting.set(pid, resolve));
  }

  /** One SIGCHLD may stand for many exits. */
  #collect(): void {
    for (;;) {
      const pid = this.libc.wait4(-1, this.#status, WNOHANG, this.#rusage);
      if (pid <= 0) return;
      this.#waiting.get(pid)?.({ result: decodeWaitStatus(this.#status[0] ?? 0), usage: this.#readUsage() });
      this.#waiting.delete(pid);
    }
  }

  #readUsage(): ResourceUsage | undefined {
    return HAS_64_BIT_WORDS ? decodeRusage(Array.from(this.#rusageWords, Number)) : undefined;
  }
}

export function decodeWaitStatus(status: number): ProcessResult {
  const signal = status & 0x7f;
  return signal === 0 ? { kind: "exit", code: (status >> 8) & 0xff } : buildSignalExit(signal);
}

export function buildSignalExit(signal: number): ProcessResult {
  const name = Object.entries(constants.signals).find(([, number]) => number === signal)?.[0];
  // Real-time signals are named by number, since each libc has its own SIGRTMIN.
  return { kind: "exit", code: 128 + signal, signal: name ?? `signal ${signal}` };
}
