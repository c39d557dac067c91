import type { Readable } from "node:stream";
import { getErrorMessage } from "../../model/errors.js";
import { type ResourceUsage, takeHighest } from "../../model/usage.js";
import { pause, Wakeup } from "../../model/waiting.js";
import { countOutOfMemoryKills } from "../system/job-cgroup.js";
import type { Attachment } from "./attachment.js";
import { appendJournal, type LeaderProcess, type ProcessResult } from "./common/journal.js";
import { type Launch, monotonicMs, PLACEHOLDERS, type SideStepRequest, type Step } from "./common/protocol.js";
import { blameMemory, isZeroExit } from "./common/results.js";
import { ControlledCommand } from "./controlled-command.js";
import { CoverKeeper } from "./cover-keeper.js";
import { DeadlineTimer } from "./deadline-timer.js";
import { runHelper } from "./launchers/helper.js";
import { InitReport } from "./launchers/init-report.js";
import {
  createUnstartedChild,
  type LaunchedProcess,
  type LaunchTools,
  type StdinSource,
} from "./launchers/launcher.js";
import { LazyPipe } from "./launchers/lazy-pipe.js";
import { explainExit } from "./launchers/unstartable.js";
import type { Spool } from "./log/spool.js";
import {
  findDescendant,
  HAS_PROC,
  inspectProcess,
  type ProcessInfo,
  readStartTime,
  sendSignal,
} from "./processes/processes.js";
import { type SideStep, startSideStep } from "./side-step.js";
import { coverSockets } from "./sockets.js";
import { dropInheritedPeak } from "./usage/rusage.js";
import { TreeSampler } from "./usage/tree-sampler.js";

// How long a process such as the `tee` in `cmd > >(tee log)` may pass on the last output before it is killed.
const LINGER_MS = 500;
const GROUP_POLL_MS = 20;
const UP_POLL_MS = 100;
const SURVIVOR_POLL_MS = 200;
// A client that is killed may leave what it was starting half made, so it first gets time to end by itself.
const CLIENT_KILL_DELAY_MS = 10_000;

/** Runs one step or hook, until its processes are gone and its output is read. */
export class StepRun {
  /** Muster signalled the step while its first process was alive. */
  wasSignalled = false;
  /** Set when `run` resolves, unless it is unknown. */
  usage: ResourceUsage | undefined;
  #sampler: TreeSampler | undefined;
  /** The before-stop hook was started, and may well be what ends the step. */
  #ranBeforeStopHook = false;
  readonly #deadline = new DeadlineTimer(() => this.#kill());
  readonly #wakeup = new Wakeup();
  /** The step's first process, for as long as it is alive. */
  #leader: LeaderProcess | undefined;
  #step: Step | undefined;
  /** How many generations below the first process the command is. */
  #depth = 0;
  #controlled: ControlledCommand | undefined;
  #sideSteps: Set<SideStep> | undefined;
  /** The leader of the group that got the stop signal, if that is not the first process. */
  #signalledLeader: LeaderProcess | undefined;
  #killAt = Number.POSITIVE_INFINITY;
  #isKilling = false;
  #hasNotedCoverFailure = false;
  #markerKill: Promise<unknown> | undefined;
  /** The stop was a forced one. The kill at the end of the grace period does not set this. */
  #isForced = false;
  /** The step's own process and its side hooks, for as long as their output is open. */
  readonly #openOutputs = new Set<LaunchedProcess>();

  constructor(
    private readonly launch: Pick<Launch, "key" | "marker" | "cgroup" | "outOfMemoryNote">,
    private readonly tools: LaunchTools,
    private readonly spool: Spool,
  ) {}

  /** Whether Muster made the step end. */
  get wasStopped(): boolean {
    return this.wasSignalled || this.#ranBeforeStopHook;
  }

  /** Starts the process before it first yields. `onEnded` gets the result before the last output has been read. */
  async run(step: Step, onEnded: (result: ProcessResult) => void, attachment?: Attachment): Promise<ProcessResult> {
    this.#step = step;
    this.#controlled = step.control && new ControlledCommand(step, step.control, this.tools.launcher);
    const terminal = attachment?.terminal;
    // A terminal's launcher tells signals from exits by itself.
    const launched = terminal
      ? { ...step, env: { TERM: terminal.type, ...step.env } }
      : (this.tools.watchExit?.(step) ?? step);
    this.#depth = launched.depth ?? 0;
    const earlierKills = this.#countOutOfMemoryKills();
    const child = this.#launch(launched, attachment?.source);
    this.#capture(attachment?.connect(child) ?? child);
    const report = child.report && new InitReport(child.report, step.wrapperFailure);
    const { covers } = step;
    const coverKeeper = covers && new CoverKeeper(covers, (paths) => this.#runCoverCommand([...covers.argv, ...paths]));
    const ended = await (child.pid === undefined ? child.exited : this.#waitForProcesses(child.pid, child.exited));
    coverKeeper?.close();
    const own = await this.#findCommandResult(step, ended, report);
    const result = this.#countOutOfMemoryKills() > earlierKills ? blameMemory(own) : own;
    onEnded(result);
    this.usage = await (this.#controlled ? this.#controlled.takeUsage() : this.#takeUsage(child, report));
    await this.#drainOutput();
    if (result.kind === "exit" && result.outOfMemory)
      this.spool.note(this.launch.outOfMemoryNote ?? "a process was killed, as the machine ran out of memory");
    this.#deadline.clear();
    // A kill by marker that is still under way would take the next step's processes for this one's.
    if (this.#markerKill) await this.#markerKill;
    return result;
  }

  signal(name: string): void {
    // A signal that ends a parent together with its children leaves nobody to add up what they have used.
    this.#sampler?.sampleKnown();
    // After a stall, a timer can fire before the event of an exit that came in time. Such a step must not count as
    // stopped.
    if (!this.#leader || inspectProcess(this.#leader.pid)?.dead) return;
    if (this.#controlled) {
      this.wasSignalled = true;
      this.#controlled.signal(name);
      if (name === "SIGKILL")
        setTimeout(() => this.#leader && sendSignal(-this.#leader.pid, name), CLIENT_KILL_DELAY_MS).unref();
    } else if (this.#depth > 0 && name !== "SIGKILL") {
      const command = this.#findCommandProcess();
      // The search reads all of /proc, which is time enough for a short command to exit by itself.
      if (!command || inspectProcess(command.pid)?.dead !== false) {
        setTimeout(() => this.signal(name), GROUP_POLL_MS);
        return;
      }
      this.#signalledLeader = { pid: command.pid, startTime: String(command.startTime) };
      this.wasSignalled = true;
      sendSignal(-command.pid, name);
    } else {
      this.wasSignalled = true;
      sendSignal(-this.#leader.pid, name);
    }
  }

  /** Whether the command itself runs, and not only what wraps it. */
  async isUp(): Promise<boolean> {
    if (this.#controlled && !(await this.#controlled.isRunning())) return false;
    if (!this.#leader || inspectProcess(this.#leader.pid)?.dead) return false;
    return this.#depth === 0 || this.#findCommandProcess() !== undefined;
  }

  /** Resolves with false if the step ends first. */
  async waitUntilUp(): Promise<boolean> {
    while (this.#leader && !(await this.isUp())) await pause(UP_POLL_MS);
    return this.#leader !== undefined;
  }

  /** Waits for the command to be up. Resolves with undefined if it ends first, or takes no side steps. */
  async startSideStep(request: SideStepRequest): Promise<SideStep | undefined> {
    if (!this.#step?.sideStepPrefix || !(await this.waitUntilUp())) return undefined;
    const holder = this.#depth > 0 ? this.#findCommandProcess()?.parent : this.#leader?.pid;
    if (holder === undefined || this.#isKilling) return undefined;
    const side = startSideStep(this.tools, this.#step, holder, request);
    this.#sideSteps ??= new Set();
    this.#sideSteps.add(side);
    void side.gone.then(() => this.#sideSteps?.delete(side));
    return side;
  }

  /**
   * Runs a hook as a side step, with its output in the log. Resolves with undefined if the command's own end cut it
   * short.
   */
  async runSideHook(argv: string[], onStart?: () => void): Promise<ProcessResult | undefined> {
    const side = await this.startSideStep({ argv });
    if (!side) return undefined;
    onStart?.();
    this.#capture(side);
    const result = await side.exited;
    return isZeroExit(result) || (await this.isUp()) ? result : undefined;
  }

  runBeforeStopHook(argv: string[]): Promise<ProcessResult | undefined> {
    return this.runSideHook(argv, () => {
      this.#ranBeforeStopHook = true;
    });
  }

  /** Of several calls, the earliest time counts. */
  killIn(ms: number): void {
    this.#killAt = Math.min(this.#killAt, monotonicMs() + ms);
    this.#deadline.set(this.#killAt);
  }

  /** Kills the step after that long, and gives up on any process that Muster may not kill. */
  force(inMs: number): void {
    this.#isForced = true;
    if (inMs > 0) this.killIn(inMs);
    else this.#kill();
  }

  /** Runs the command that covers private paths, and resolves with whether it worked. */
  async #runCoverCommand(command: string[]): Promise<boolean> {
    const isUp = await this.waitUntilUp();
    const holder = isUp ? this.#findCommandProcess()?.parent : undefined;
    if (holder === undefined) return false;
    const argv = command.map((word) => word.replace(PLACEHOLDERS.holder, String(holder)));
    const { succeeded, stderr } = await runHelper(this.tools.launcher, { argv, cwd: "/", env: {} });
    if (succeeded) return true;
    if (!this.#hasNotedCoverFailure && (await this.isUp())) {
      this.#hasNotedCoverFailure = true;
      this.spool.note(`cannot hide one of Muster's files from this job: ${stderr.trim()}`);
    }
    return false;
  }

  #launch(step: Step, input: StdinSource | undefined): LaunchedProcess {
    try {
      // node-pty would make the terminal the wrapper's own, and Ctrl-C would then end the wrapper.
      if (typeof input === "object" && step.depth && !this.tools.libc)
        throw new Error("a terminal needs the package koffi; install Muster on the agent with its optional packages");
      return this.tools.launcher(coverSockets(step), input);
    } catch (error) {
      return createUnstartedChild({
        kind: "launch failure",
        code: 125,
        message: `cannot isolate it: ${getErrorMessage(error)}`,
      });
    }
  }

  /** Turns the end of a wrapper or a shell into that of the command. */
  async #findCommandResult(step: Step, ended: ProcessResult, report: InitReport | undefined): Promise<ProcessResult> {
    const command = step.command ?? step;
    if (report && ended.kind === "exit") await report.closed;
    const result = ended.kind === "exit" ? (report?.conclude(command, ended) ?? ended) : ended;
    return this.#controlled || this.wasSignalled ? result : explainExit(command, result);
  }

  #countOutOfMemoryKills(): number {
    return this.launch.cgroup ? countOutOfMemoryKills(this.launch.cgroup.folders) : 0;
  }

  async #takeUsage(child: LaunchedProcess, report: InitReport | undefined): Promise<ResourceUsage | undefined> {
    const sampled = this.#sampler?.stop();
    // A wrapper's own usage says nothing of its command.
    const isWrapped = this.#depth > 0;
    const atExit = isWrapped ? report?.usage : await child.usage;
    // Only a sample that was taken at a signal is recent enough to stand alone.
    const usage = atExit || this.wasSignalled ? takeHighest(atExit, sampled) : undefined;
    return usage && !isWrapped ? dropInheritedPeak(usage) : usage;
  }

  /** Returns undefined while the wrapper is still setting up, or is about to pass on an exit. */
  #findCommandProcess(): ProcessInfo | undefined {
    const command = this.#leader && findDescendant(this.#leader.pid, this.#depth);
    return command && !command.dead && command.group === command.pid ? command : undefined;
  }

  /** Waits for the first process to exit, and then for the rest to end or be killed. */
  async #waitForProcesses(pid: number, exited: Promise<ProcessResult>): Promise<ProcessResult> {
    const { reaper } = this.tools;
    const leader = { pid, startTime: readStartTime(pid) };
    this.#leader = leader;
    if (HAS_PROC && !this.#controlled) this.#sampler = new TreeSampler(pid);
    reaper.noteLaunch(pid);
    try {
      appendJournal(this.launch.key, { leader });
    } catch {
      // Should the supervisor die now, the marker still finds the processes.
    }

    let result = await exited;
    this.#leader = undefined;
    if (this.#controlled) {
      result = await this.#controlled.finish(result, (text) => this.spool.note(text));
    } else if (this.wasSignalled) {
      // A shell dies of the signal at once, while the program that it started is still cleaning up.
      while (!this.#isKilling && (await reaper.isGroupAlive(this.#signalledLeader ?? leader)))
        await this.#wakeup.wait(GROUP_POLL_MS);
    } else {
      const until = monotonicMs() + LINGER_MS;
      while (this.#openOutputs.size > 0 && !this.#isKilling && monotonicMs() < until)
        await this.#wakeup.wait(until - monotonicMs());
    }
    if (this.#sideSteps) await Promise.all([...this.#sideSteps].map((side) => side.kill()));
    const survivors = await this.#killLeftovers(leader);
    if (survivors.length === 0) return result;
    return { kind: "lost", message: `Muster may not kill its ${formatPids(survivors)}`, confirmedDead: false };
  }

  /**
   * A process of another user, as under sudo, cannot be killed. Unless it was stopped by force, the step lasts as long
   * as such a process does.
   */
  async #killLeftovers(leader: LeaderProcess): Promise<number[]> {
    const sweep = () => this.tools.reaper.killLeftovers(leader, this.launch.marker);
    let survivors = await sweep();
    if (survivors.length > 0) this.spool.note(`waiting for ${formatPids(survivors)}, which Muster may not kill`);
    while (survivors.length > 0 && !this.#isForced) {
      await this.#wakeup.wait(SURVIVOR_POLL_MS);
      survivors = await sweep();
    }
    return survivors;
  }

  #capture(child: LaunchedProcess): void {
    this.#openOutputs.add(child);
    const captures = (["stdout", "stderr"] as const).map((name) => {
      const output = child[name];
      const capture = (stream: Readable) => this.spool.capture(name, stream);
      return output instanceof LazyPipe ? output.consumeOnceWritten(capture) : output && capture(output);
    });
    void Promise.all(captures).then(() => {
      this.#openOutputs.delete(child);
      this.#wakeup.wake();
    });
  }

  /**
   * Reads what the pipes still hold. A process that escaped may keep them open for ever, so the wait is limited. Time
   * during which a full disk pauses the reading does not count.
   */
  async #drainOutput(): Promise<void> {
    const maxTurns = LINGER_MS / GROUP_POLL_MS;
    for (let turns = 0; this.#openOutputs.size > 0 && turns < maxTurns; turns += this.spool.isPausingSources ? 0 : 1) {
      await this.#wakeup.wait(GROUP_POLL_MS);
    }
    for (const { stdout, stderr } of this.#openOutputs) for (const stream of [stdout, stderr]) stream?.destroy();
  }

  #kill(): void {
    this.#isKilling = true;
    this.signal("SIGKILL");
    // The end of a lease must not depend on the control commands or the client, so the processes are also killed by
    // their marker.
    if (this.#controlled)
      this.#markerKill ??= this.tools.reaper.kill({ leader: undefined, marker: this.launch.marker });
    this.#wakeup.wake();
  }
}

function formatPids(pids: number[]): string {
  return `process ${pids.slice(0, 10).join(", ")}`;
}
