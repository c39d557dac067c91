import { codeOf, messageOf } from "../../model/errors.js";
import { pause, Wakeup } from "../../model/waiting.js";
import { Alarm } from "./alarm.js";
import type { StopReason } from "./journal.js";
import { appendJournal, type End, type Leader, type Result } from "./journal.js";
import type { Child, Launcher } from "./launcher.js";
import { inspect, signal, startTimeOf } from "./processes.js";
import { type Launch, monotonicMs, type Step } from "./protocol.js";
import type { Reaper } from "./reaper.js";
import { removeTree } from "./remove-tree.js";
import { Spool } from "./spool.js";

export interface Tools {
  launcher: Launcher;
  reaper: Reaper;
}

// Lets a helper such as the `tee` in `cmd > >(tee log)` pass on the last of the output before it is killed.
const LINGER_MS = 500;
const GROUP_POLL_MS = 20;
const RETRY_MS = 200;
const SHORTAGES = ["ENOSPC", "EDQUOT", "EMFILE", "ENFILE"];

/** One attempt, from its launch until its processes are gone and its end is on disk. */
export class Run {
  readonly #spool: Spool;
  readonly #timeout = new Alarm(() => this.stop("timeout", false));
  readonly #grace = new Alarm(() => this.#kill());
  readonly #lease = new Alarm(() => this.stop("lease", true));
  readonly #wakeup = new Wakeup();
  /** Set while a step's first process lives. */
  #leader: Leader | undefined;
  #stop: StopReason | undefined;
  #signalled = false;
  #killing = false;
  /** Whoever stopped it wants an end now, and not only the kill that follows the grace period. */
  #forced = false;
  /** No process is left, and no step is to come. */
  #isOver = false;
  #clearedScratch = false;
  #leaseEnd: number | undefined;

  constructor(
    private readonly launch: Launch,
    private readonly tools: Tools,
    onOutput: () => void,
  ) {
    this.#spool = new Spool(launch.key, launch.logLimit, {
      onGrowth: onOutput,
      onFailure: (error) => this.#waitOut(error),
    });
    this.#leaseEnd = launch.leaseEnd;
  }

  async run(): Promise<End> {
    const outcome = await this.#runSteps();
    this.#isOver = true;
    for (const alarm of [this.#timeout, this.#grace, this.#lease]) alarm.clear();
    const ended: End = { ...outcome, logEnd: await this.#spool.close() };
    for (;;) {
      try {
        appendJournal(this.launch.key, { ended });
        return ended;
      } catch (error) {
        if (!(await this.#waitOut(error))) return ended;
      }
    }
  }

  /** However many reasons there are to stop, the first one counts, and the group gets one signal. */
  stop(reason: StopReason, force: boolean): void {
    const isFirst = this.#stop === undefined;
    this.#stop ??= reason;
    if (force) {
      this.#forced = true;
      this.#kill();
    } else if (isFirst) {
      this.#signalGroup(this.launch.stopSignal);
      this.#grace.set(monotonicMs() + this.launch.graceMs);
    }
  }

  renew(leaseEnd: number): void {
    if (this.#leaseEnd === undefined || leaseEnd <= this.#leaseEnd) return;
    this.#leaseEnd = leaseEnd;
    this.#lease.set(leaseEnd);
  }

  async #runSteps(): Promise<Omit<End, "logEnd">> {
    const { key, marker, preamble, steps, timeoutMs } = this.launch;
    let result: Result = { kind: "never launched" };
    if (this.#leaseEnd !== undefined && monotonicMs() >= this.#leaseEnd) return { result, stop: "lease" };
    try {
      appendJournal(key, { launched: { marker } });
    } catch (error) {
      return {
        result: { kind: "launch failure", code: 125, message: `cannot record the launch: ${messageOf(error)}` },
      };
    }
    if (this.#leaseEnd !== undefined) this.#lease.set(this.#leaseEnd);
    if (timeoutMs !== undefined) this.#timeout.set(monotonicMs() + timeoutMs);
    this.#spool.write("stderr", Buffer.from(preamble));

    for (const step of steps) {
      if (this.#stop) return { result, stop: this.#stop };
      result = await this.#runStep(step);
      if (this.#endsRun(result)) break;
    }
    // A stop that came after the exit changed nothing, and must not change the outcome.
    return { result, stop: this.#signalled ? this.#stop : undefined };
  }

  #endsRun(result: Result): boolean {
    return this.#signalled || result.kind !== "exit" || result.code !== 0;
  }

  async #runStep(step: Step): Promise<Result> {
    const { launcher, reaper } = this.tools;
    const child = launcher(step);
    const output = this.#capture(child);
    if (child.pid === undefined) {
      await this.#drain(child, output);
      return child.exited;
    }
    const leader = { pid: child.pid, startTime: startTimeOf(child.pid) };
    this.#leader = leader;
    reaper.noteLaunch(leader.pid);
    try {
      appendJournal(this.launch.key, { leader });
    } catch {
      // Should the supervisor die now, the marker still finds the processes.
    }

    let result = await child.exited;
    this.#leader = undefined;
    if (this.#signalled) {
      // A shell dies of the signal at once, while the program that it started is still cleaning up.
      while (!this.#killing && (await reaper.isGroupAlive(leader))) await this.#wakeup.wait(GROUP_POLL_MS);
    } else {
      const until = monotonicMs() + LINGER_MS;
      while (output.open && !this.#killing && monotonicMs() < until) await this.#wakeup.wait(until - monotonicMs());
    }
    const survivors = await this.#sweepUp(leader);
    if (survivors.length > 0)
      result = { kind: "lost", message: `Muster may not kill its ${describe(survivors)}`, confirmedDead: false };
    this.#isOver = step === this.launch.steps.at(-1) || this.#endsRun(result);
    await this.#drain(child, output);
    return result;
  }

  /** A process of another user, as under sudo, cannot be killed. The attempt lasts as long as it does, unless forced. */
  async #sweepUp(leader: Leader): Promise<number[]> {
    const sweep = () => this.tools.reaper.sweepUp(leader, this.launch.marker);
    let survivors = await sweep();
    if (survivors.length > 0) {
      this.#spool.write(
        "stderr",
        Buffer.from(`\n[muster: waiting for ${describe(survivors)}, which Muster may not kill]\n`),
      );
    }
    while (survivors.length > 0 && !this.#forced) {
      await this.#wakeup.wait(RETRY_MS);
      survivors = await sweep();
    }
    return survivors;
  }

  /** Returns whether a write that failed is worth another try. */
  async #waitOut(error: unknown): Promise<boolean> {
    if (!SHORTAGES.includes(codeOf(error) ?? "") || (this.#forced && this.#clearedScratch)) return false;
    await pause(RETRY_MS);
    if (this.#isOver) {
      // It may be the job's own files that fill the disk, and the agent removes those only once it has the end.
      await Promise.allSettled(this.launch.scratch.map(removeTree));
      this.#clearedScratch = true;
    }
    return true;
  }

  #capture({ stdout, stderr }: Child): { open: boolean } {
    const output = { open: true };
    const captures = [stdout && this.#spool.capture("stdout", stdout), stderr && this.#spool.capture("stderr", stderr)];
    void Promise.all(captures).then(() => {
      output.open = false;
      this.#wakeup.wake();
    });
    return output;
  }

  /** Reads what the pipes still hold. A process that got away may keep them open for ever, so this counts turns. */
  async #drain(child: Child, output: { open: boolean }): Promise<void> {
    for (let turns = 0; output.open && turns < LINGER_MS / GROUP_POLL_MS; turns += this.#spool.isBlocked ? 0 : 1) {
      await this.#wakeup.wait(GROUP_POLL_MS);
    }
    child.stdout?.destroy();
    child.stderr?.destroy();
  }

  #kill(): void {
    this.#killing = true;
    this.#signalGroup("SIGKILL");
    this.#wakeup.wake();
  }

  #signalGroup(name: string): void {
    // After a stall, timers fire before the news of an exit that came in time.
    if (!this.#leader || inspect(this.#leader.pid)?.dead) return;
    this.#signalled = true;
    signal(-this.#leader.pid, name);
  }
}

function describe(pids: number[]): string {
  return `process ${pids.slice(0, 10).join(", ")}`;
}
