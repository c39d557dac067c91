import { existsSync } from "node:fs";
import { open, rm } from "node:fs/promises";
import { constants } from "node:os";
import { type ResourceUsage, takeHighest } from "../../model/usage.js";
import { pause } from "../../model/waiting.js";
import { ignoreErrors } from "../system/files.js";
import type { ProcessResult } from "./common/journal.js";
import type { CommandControl, CommandState, Step } from "./common/protocol.js";
import { blameMemory } from "./common/results.js";
import { type HelperResult, runHelper } from "./launchers/helper.js";
import type { Launcher } from "./launchers/launcher.js";
import { CgroupSampler } from "./usage/cgroup-sampler.js";

type Exit = ProcessResult & { kind: "exit" };

const RETRY_MS = 100;
const MAX_USAGE_BYTES = 64;
const REMOVAL_RETRY_MS = 1000;
const MAX_REMOVAL_TRIES = 3;
const CLIENT_FAILURE_CODE = 125;
const START_FAILURE_CODES = [CLIENT_FAILURE_CODE, 126, 127];

/**
 * A step's command that does not descend from the supervisor, as in a container. The step's own process is only a client
 * that relays its output, so the supervisor acts on the command through the command lines in `Step.control`.
 */
export class ControlledCommand {
  #hasClientExited = false;
  /** The delivery of each signal that has been asked for, by the signal's name. */
  readonly #signals = new Map<string, Promise<void>>();
  readonly #sampler: CgroupSampler | undefined;

  constructor(
    private readonly step: Step,
    private readonly control: CommandControl,
    private readonly launcher: Launcher,
  ) {
    const { identify } = control;
    this.#sampler = identify && new CgroupSampler(async () => (await this.#run(identify)).stdout);
  }

  async isRunning(): Promise<boolean> {
    return (await this.#readState())?.isRunning === true;
  }

  /** Any name but SIGKILL stands for the job's stop signal. */
  signal(name: string): void {
    this.#sampler?.sample();
    const argv = name === "SIGKILL" ? this.control.kill : this.control.stop;
    if (!this.#signals.has(name)) this.#signals.set(name, this.#runUntilSuccess(argv));
  }

  /** Takes the end of the client, removes what the command ran in, and returns how the command ended. */
  async finish(client: ProcessResult, note: (text: string) => void): Promise<ProcessResult> {
    const { names, outOfMemoryFile } = this.control;
    this.#hasClientExited = true;
    this.#sampler?.stop();
    const result = client.kind === "exit" ? await this.#findCommandResult(client) : client;
    const failure = await this.#remove();
    // The next step has the same control commands and files, and must get neither this step's signal nor its blame.
    await Promise.allSettled([...this.#signals.values(), outOfMemoryFile && rm(outOfMemoryFile)]);
    if (failure === undefined) return result;
    note(`its ${names.instance} could not be removed: ${failure}`);
    const hasClientFailed = client.kind === "exit" && (client.signal || client.code === CLIENT_FAILURE_CODE);
    if (!hasClientFailed && result.kind !== "lost") return result;
    return { kind: "lost", message: `its ${names.instance} may still run: ${failure}`, confirmedDead: false };
  }

  /** To be called after `finish`. */
  async takeUsage(): Promise<ResourceUsage | undefined> {
    return takeHighest(this.#sampler?.stop(), await this.#takeReportedUsage());
  }

  /** The file is emptied, since the next step has the same one. */
  async #takeReportedUsage(): Promise<ResourceUsage | undefined> {
    const { usageFile } = this.control;
    if (!usageFile) return undefined;
    try {
      const file = await open(usageFile, "r+");
      try {
        // The command could have written anything there.
        const { buffer, bytesRead } = await file.read(Buffer.alloc(MAX_USAGE_BYTES));
        await file.truncate();
        const [, microseconds, bytes] = /^(\d{1,15}) (\d{1,15})\n/.exec(buffer.toString("latin1", 0, bytesRead)) ?? [];
        return bytes ? { cpuSeconds: Number(microseconds) / 1e6, peakMemoryBytes: Number(bytes) } : undefined;
      } finally {
        await file.close();
      }
    } catch {
      return undefined;
    }
  }

  /** A signal fails while the command has yet to start, so it is sent again until it has worked once. */
  async #runUntilSuccess(argv: string[]): Promise<void> {
    while (!this.#hasClientExited) {
      const { succeeded } = await this.#run(argv);
      if (succeeded) return;
      await pause(RETRY_MS);
    }
  }

  /** The client's own exit is not enough to go by. Podman's, for one, exits 0 when someone sends it SIGTERM. */
  async #findCommandResult(client: Exit): Promise<ProcessResult> {
    const { names, outOfMemoryFile, startsCommandDirectly } = this.control;
    const state = await this.#readState();
    const outOfMemory = state?.outOfMemory || (outOfMemoryFile !== undefined && existsSync(outOfMemoryFile));
    if (!state?.hasStarted && !outOfMemory && this.#signals.size === 0 && START_FAILURE_CODES.includes(client.code)) {
      const message = `its ${names.instance} could not be started; the log has ${names.manager}'s reason`;
      return { kind: "launch failure", code: startsCommandDirectly ? client.code : CLIENT_FAILURE_CODE, message };
    }
    const code = state?.hasStarted && state.hasExited && state.exitCode >= 0 ? state.exitCode : undefined;
    const outlivesClient = state?.isRunning && !this.#signals.has("SIGKILL");
    if (code === undefined && (client.code === 0 || outlivesClient)) {
      const message = `${names.manager}'s client ended, and ${names.manager} did not say that its ${names.instance} had`;
      return { kind: "lost", message, confirmedDead: true };
    }
    const exit: Exit = code === undefined ? client : { kind: "exit", code };
    const signal = exit.signal ?? this.#findSentSignal(exit.code);
    return outOfMemory ? blameMemory({ ...exit, signal }) : { ...exit, signal };
  }

  /** The state has only an exit code. One of 128 plus the number of a signal that Muster sent stands for that signal. */
  #findSentSignal(exitCode: number): string | undefined {
    const signals = Object.entries(constants.signals);
    return signals.find(([name, number]) => this.#signals.has(name) && 128 + number === exitCode)?.[0];
  }

  /** Returns why the removal failed, or undefined if it worked. */
  async #remove(): Promise<string | undefined> {
    const { remove, alreadyRemovedText, names } = this.control;
    for (let tries = 1; ; tries++) {
      const { succeeded, stderr } = await this.#run(remove);
      if (succeeded || (alreadyRemovedText && stderr.toLowerCase().includes(alreadyRemovedText))) return undefined;
      if (tries === MAX_REMOVAL_TRIES) return stderr.trim().split("\n").at(-1) || `${names.manager} does not answer`;
      await pause(REMOVAL_RETRY_MS);
    }
  }

  async #readState(): Promise<CommandState | undefined> {
    const { stdout } = await this.#run(this.control.state);
    return ignoreErrors(() => JSON.parse(stdout) as CommandState);
  }

  #run(argv: string[]): Promise<HelperResult> {
    return runHelper(this.launcher, { argv, cwd: this.step.cwd, env: this.step.env });
  }
}
