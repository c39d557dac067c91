import type { Readable } from "node:stream";
import { getSystemErrorName } from "node:util";
import type { ResourceUsage } from "../../../model/usage.js";
import type { ProcessResult } from "../common/journal.js";
import type { ProcessInvocation } from "../common/protocol.js";
import { decodeRusage } from "../usage/rusage.js";
import { decodeWaitStatus } from "./exits.js";
import { buildLaunchFailure } from "./launcher.js";

const MAX_REPORT_LENGTH = 100;
const WRAPPER_FAILURE_CODE = 1;

/**
 * Reads the one line in which ../common/init.ts reports on its command: either the system call that failed, with its
 * errno, or the status from waitpid and the start of a `struct rusage`.
 */
export class InitReport {
  #text = "";
  readonly closed: Promise<void>;

  constructor(
    private readonly stream: Readable,
    private readonly wrapperFailure: string | undefined,
  ) {
    stream.on("error", () => {});
    stream.on("data", (chunk: Buffer) => {
      this.#text = (this.#text + chunk.toString()).slice(0, MAX_REPORT_LENGTH);
    });
    this.closed = new Promise((resolve) => stream.once("close", resolve));
  }

  get usage(): ResourceUsage | undefined {
    const words = /^status \d+((?: \d{1,12}){5})\n/.exec(this.#text)?.[1];
    return words === undefined ? undefined : decodeRusage(words.trim().split(" ").map(Number));
  }

  /** Returns how the command ended. `wrapper` is how the process around it did. */
  conclude(command: ProcessInvocation, wrapper: ProcessResult): ProcessResult {
    this.stream.destroy();
    const [, call, digits] = /^(\w+) (\d+)[ \n]/.exec(this.#text) ?? [];
    const number = Number(digits);
    if (call === "status") return decodeWaitStatus(number);
    if (call && number > 0) {
      const cause = getSystemErrorName(-number);
      if (call === "exec") return buildLaunchFailure(command, cause);
      const problem = call === "chdir" ? "cannot enter the folder to run in" : "cannot start a process";
      return { kind: "launch failure", code: 125, message: `${problem} (${cause})` };
    }
    if (wrapper.kind !== "exit" || wrapper.code !== WRAPPER_FAILURE_CODE) return wrapper;
    const message = this.wrapperFailure ?? "the program that starts it failed; its stderr says why";
    return { kind: "launch failure", code: 125, message };
  }
}
