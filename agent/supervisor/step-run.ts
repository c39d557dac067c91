import { Wakeup } from "../../model/waiting.js";
import { Alarm } from "./alarm.js";
import type { SpareDescriptor } from "./descriptors.js";
import { appendJournal, type Leader, type Result } from "./journal.js";
import type { Child, Launcher } from "./launcher.js";
import { descendantOf, inspect, signal, startTimeOf } from "./processes.js";
import { type Launch, monotonicMs, type Step } from "./protocol.js";
import type { Reaper } from "./reaper.js";
import type { Spool } from "./spool.js";

export interface Tools {
  launcher: Launcher;
  reaper: Reaper;
  spare: SpareDescriptor;
}

// Lets a helper such as the `tee` in `cmd > >(tee log)` pass on the last of the output before it is killed.
const LINGER_MS = 500;
const GROUP_POLL_MS = 20;
const SURVIVOR_POLL_MS = 200;

/** One step or hook, from its start until its processes are gone and its output is read. */
export class StepRun {
  /** Muster's signal reached it while its first process lived. */
  signalled = false;
  readonly #deadline = new Alarm(() => this.#kill());
  readonly #wakeup = new Wakeup();
  /** Set while its first process lives. */
  #leader: Leader | undefined;
  #depth = 0;
  /** Leads the group that got the stop signal, where that is not the first process's. */
  #inner: Leader | undefined;
  #killAt = Number.POSITIVE_INFINITY;
  #killing = false;
  /** Whoever stopped it wants an end, and not only the kill that follows the grace period. */
  #forced = false;
  #outputIsOpen = true;

  constructor(
    private readonly launch: Pick<Launch, "key" | "marker">,
    private readonly tools: Tools,
    private readonly spool: Spool,
  ) {}

  /** The process has been started when this returns. `onGone` hears of the result before the last output is read. */
  async run(step: Step, onGone: (result: Result) => void): Promise<Result> {
    this.#depth = step.depth ?? 0;
    const child = this.tools.launcher(step);
    this.#capture(child);
    const result = await (child.pid === undefined ? child.exited : this.#outlive(child.pid, child.exited));
    onGone(result);
    await this.#drain(child);
    this.#deadline.clear();
    return result;
  }

  signal(name: string): void {
    // After a stall, timers fire before the news of an exit that came in time.
    if (!this.#leader || inspect(this.#leader.pid)?.dead) return;
    if (this.#depth > 0 && name !== "SIGKILL") {
      const inner = descendantOf(this.#leader.pid, this.#depth);
      // The wrapper is still setting up, or is about to pass on an exit.
      if (!inner || inner.dead || inner.group !== inner.pid) {
        setTimeout(() => this.signal(name), GROUP_POLL_MS);
        return;
      }
      this.#inner = { pid: inner.pid, startTime: String(inner.startTime) };
      this.signalled = true;
      signal(-inner.pid, name);
    } else {
      this.signalled = true;
      signal(-this.#leader.pid, name);
    }
  }

  /** The earliest time counts. */
  killIn(ms: number): void {
    this.#killAt = Math.min(this.#killAt, monotonicMs() + ms);
    this.#deadline.set(this.#killAt);
  }

  force(inMs: number): void {
    this.#forced = true;
    if (inMs > 0) this.killIn(inMs);
    else this.#kill();
  }

  async #outlive(pid: number, exited: Promise<Result>): Promise<Result> {
    const { reaper } = this.tools;
    const leader = { pid, startTime: startTimeOf(pid) };
    this.#leader = leader;
    reaper.noteLaunch(pid);
    try {
      appendJournal(this.launch.key, { leader });
    } catch {
      // Should the supervisor die now, the marker still finds the processes.
    }

    const result = await exited;
    this.#leader = undefined;
    if (this.signalled) {
      // A shell dies of the signal at once, while the program that it started is still cleaning up.
      while (!this.#killing && (await reaper.isGroupAlive(this.#inner ?? leader)))
        await this.#wakeup.wait(GROUP_POLL_MS);
    } else {
      const until = monotonicMs() + LINGER_MS;
      while (this.#outputIsOpen && !this.#killing && monotonicMs() < until)
        await this.#wakeup.wait(until - monotonicMs());
    }
    const survivors = await this.#sweepUp(leader);
    if (survivors.length === 0) return result;
    return { kind: "lost", message: `Muster may not kill its ${describe(survivors)}`, confirmedDead: false };
  }

  /** A process of another user, as under sudo, cannot be killed. The step lasts as long as it does, unless forced. */
  async #sweepUp(leader: Leader): Promise<number[]> {
    const sweep = () => this.tools.reaper.sweepUp(leader, this.launch.marker);
    let survivors = await sweep();
    if (survivors.length > 0) this.spool.note(`waiting for ${describe(survivors)}, which Muster may not kill`);
    while (survivors.length > 0 && !this.#forced) {
      await this.#wakeup.wait(SURVIVOR_POLL_MS);
      survivors = await sweep();
    }
    return survivors;
  }

  #capture({ stdout, stderr }: Child): void {
    const captures = [stdout && this.spool.capture("stdout", stdout), stderr && this.spool.capture("stderr", stderr)];
    void Promise.all(captures).then(() => {
      this.#outputIsOpen = false;
      this.#wakeup.wake();
    });
  }

  /** Reads what the pipes still hold. A process that got away may keep them open for ever, so this counts turns. */
  async #drain(child: Child): Promise<void> {
    const mostTurns = LINGER_MS / GROUP_POLL_MS;
    for (let turns = 0; this.#outputIsOpen && turns < mostTurns; turns += this.spool.holdsUpSources ? 0 : 1) {
      await this.#wakeup.wait(GROUP_POLL_MS);
    }
    child.stdout?.destroy();
    child.stderr?.destroy();
  }

  #kill(): void {
    this.#killing = true;
    this.signal("SIGKILL");
    this.#wakeup.wake();
  }
}

function describe(pids: number[]): string {
  return `process ${pids.slice(0, 10).join(", ")}`;
}
