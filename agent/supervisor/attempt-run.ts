import { chmodSync, existsSync, lstatSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { formatDuration } from "../../model/units.js";
import { addUsage, type ResourceUsage, takeHighest } from "../../model/usage.js";
import { pause } from "../../model/waiting.js";
import { applyCgroup, readCgroupUsage, removeCgroup } from "../system/job-cgroup.js";
import { removeTree } from "../system/remove-tree.js";
import { Attachment } from "./attachment.js";
import {
  type AttemptOutcome,
  appendJournal,
  type EndRecord,
  type ProcessResult,
  type StopReason,
} from "./common/journal.js";
import { type AfterHook, type Launch, monotonicMs, type SideStepRequest, type Step } from "./common/protocol.js";
import { buildAfterHookVariables, describeHookFailure, isZeroExit } from "./common/results.js";
import { DeadlineTimer } from "./deadline-timer.js";
import type { LaunchTools } from "./launchers/launcher.js";
import { Mask } from "./log/mask.js";
import { Spool } from "./log/spool.js";
import type { SideStep } from "./side-step.js";
import { StepRun } from "./step-run.js";

export interface AttemptRunEvents {
  onOutput(): void;
  /** The attempt's processes are gone, and the disk is too full to record its end. */
  onDiskFull(succeeded: boolean): void;
}

const RETRY_MS = 200;
const SHORTAGE_CODES = ["ENOSPC", "EDQUOT", "EMFILE", "ENFILE"];

/** Runs one attempt's hooks and steps, until its processes are gone and its end is in its journal. */
export class AttemptRun {
  /** Set for an interactive job. */
  readonly attachment: Attachment | undefined;
  readonly #mask: Mask;
  readonly #spool: Spool;
  readonly #timeout = new DeadlineTimer(() => this.stop("timeout", false));
  readonly #lease = new DeadlineTimer(() => this.stop("lease", true));
  /** The after hooks that are still to start, innermost last. */
  readonly #pendingAfterHooks: AfterHook[] = [];
  #current: { run: StepRun; after?: AfterHook; isHook?: boolean } | undefined;
  #afterStartFailure: ProcessResult | undefined;
  #stopReason: StopReason | undefined;
  #isForced = false;
  /** No process is left, and none will be started. */
  #isOver = false;
  #hasReachedLastStep = false;
  #hasSucceeded = false;
  #hasClearedScratch = false;
  #leaseEnd: number | undefined;
  #usage: ResourceUsage | undefined;
  /** Without the usage of one of its steps, that of the rest would mislead. */
  #lacksUsage = false;
  #isCgroupPeakWhole = true;

  constructor(
    private readonly launch: Launch,
    private readonly tools: LaunchTools,
    private readonly events: AttemptRunEvents,
  ) {
    const secrets = launch.secrets?.map((secret) => Buffer.from(secret, "base64"));
    const [jobId] = launch.key.split(".");
    this.#mask = new Mask(secrets ?? [], launch.maskedTexts, jobId);
    const spoolEvents = { onGrowth: events.onOutput, onFailure: (error: unknown) => this.#waitForRoom(error) };
    this.#spool = new Spool(launch.key, launch.logLimit, spoolEvents, this.#mask);
    this.#spool.startAt(launch.logStart ?? 0);
    this.#leaseEnd = launch.leaseEnd;
    if (launch.clientWaitMs) this.attachment = new Attachment(launch.clientWaitMs, () => this.stop("detached", false));
  }

  async run(): Promise<EndRecord> {
    let outcome = this.#recordLaunch() ?? (await this.#runSteps());
    if (!this.#hasReachedLastStep) outcome.beforeLastStep = true;
    this.#timeout.clear();
    for (let hook = this.#pendingAfterHooks.pop(); hook; hook = this.#pendingAfterHooks.pop()) {
      const result = await this.#runAfterHook(hook, outcome);
      // An after hook changes the attempt's outcome only if it leaves processes that cannot be killed.
      if (result.kind === "lost") outcome = { ...outcome, result };
    }
    this.#isOver = true;
    this.#lease.clear();
    const usage = this.#concludeUsage();
    if (this.launch.cgroup) await removeCgroup(this.launch.cgroup.folders);
    if (this.launch.temporaryPaths) await Promise.allSettled(this.launch.temporaryPaths.map(removeTree));
    if ("message" in outcome.result) outcome.result.message = this.#mask.maskText(outcome.result.message);
    const ended: EndRecord = { ...outcome, usage, logEnd: await this.#spool.close() };
    for (;;) {
      try {
        appendJournal(this.launch.key, { ended });
        return ended;
      } catch (error) {
        const isWorthRetrying = await this.#waitForRoom(error);
        if (!isWorthRetrying) return ended;
      }
    }
  }

  /** To be called for each new agent. A restart of its unit takes the limits away, and resets the cgroup's peak. */
  restoreLimits(): void {
    this.#isCgroupPeakWhole = false;
    this.#applyLimits();
  }

  /** Makes the attempt's cgroup, if it has one. Each step repeats this, since a restart also removes an empty cgroup. */
  #applyLimits(): void {
    if (!this.launch.cgroup || this.#isOver) return;
    try {
      applyCgroup(this.launch.cgroup);
    } catch (error) {
      this.#spool.note(`its cpu and memory are not limited for now: ${getErrorMessage(error)}`);
    }
  }

  /** Of several reasons to stop, the first one counts, and the step gets only one stop signal. */
  stop(reason: StopReason, force: boolean): void {
    const isFirst = this.#stopReason === undefined && !this.#afterStartFailure;
    const { run, after, isHook } = this.#current ?? {};
    this.#stopReason ??= reason;
    this.#isForced ||= force;
    this.attachment?.close();
    if (force) {
      run?.force(after?.forcedLimitMs ?? 0);
    } else if (isFirst && run && !after) {
      void this.#stopGracefully(run, isHook ? undefined : this.launch.beforeStop);
    }
  }

  /** Resolves with undefined unless one of the job's own commands or hooks is running. */
  async startSideStep(request: SideStepRequest): Promise<SideStep | undefined> {
    return this.#current?.run.startSideStep(request);
  }

  note(text: string): void {
    if (this.#current && !this.#isOver) this.#spool.note(text);
  }

  renew(leaseEnd: number): void {
    if (this.#leaseEnd === undefined || leaseEnd <= this.#leaseEnd) return;
    this.#leaseEnd = leaseEnd;
    this.#lease.set(leaseEnd);
  }

  async #stopGracefully(run: StepRun, beforeStop: string[] | undefined): Promise<void> {
    run.killIn(this.launch.graceMs);
    const result = beforeStop && (await run.runBeforeStopHook(beforeStop));
    const failure = result && describeHookFailure(result);
    if (failure) this.#spool.note(`its before-stop hook ${failure}`);
    run.signal(this.launch.stopSignal);
    try {
      appendJournal(this.launch.key, { signalled: true });
    } catch {
      // The entry only keeps the agent from sending the signal again, should the supervisor die.
    }
  }

  /** Runs the after-start hook, if there is one, and then writes `up` to the journal. */
  async #recordWhenUp(run: StepRun): Promise<void> {
    const { key, afterStart, beforeStop } = this.launch;
    const result = afterStart && (await run.runSideHook(afterStart));
    const hasStarted = afterStart ? result !== undefined : await run.waitUntilUp();
    if (this.#stopReason || !hasStarted) return;
    if (result && !isZeroExit(result)) {
      this.#afterStartFailure = attributeToHook("its after-start hook", result);
      return this.#stopGracefully(run, beforeStop);
    }
    while (this.#current?.run === run) {
      try {
        return appendJournal(key, { up: true });
      } catch {
        await pause(RETRY_MS);
      }
    }
  }

  /** The lease can be over a moment before its timer fires. */
  get #isPastLease(): boolean {
    return this.#leaseEnd !== undefined && monotonicMs() >= this.#leaseEnd;
  }

  /** Records the launch and starts the timers. Returns an outcome if nothing may be started. */
  #recordLaunch(): AttemptOutcome | undefined {
    const { key, marker, preamble, timeoutMs } = this.launch;
    if (this.#isPastLease) return { result: { kind: "never launched" }, stop: "lease" };
    try {
      appendJournal(key, { launched: { marker, at: monotonicMs() } });
    } catch (error) {
      return {
        result: { kind: "launch failure", code: 125, message: `cannot record the launch: ${getErrorMessage(error)}` },
      };
    }
    if (this.#leaseEnd !== undefined) this.#lease.set(this.#leaseEnd);
    if (timeoutMs !== undefined) this.#timeout.set(monotonicMs() + timeoutMs);
    this.#spool.writeStderr(preamble);
    return undefined;
  }

  /** Runs the before hooks and the steps, until one does not exit 0 or the attempt is stopped. */
  async #runSteps(): Promise<AttemptOutcome> {
    const { hooks = [], steps } = this.launch;
    const stages: { step?: Step; hook?: string; after?: AfterHook }[] = [
      ...hooks.map(({ before, after }) => ({ step: before, hook: before?.name, after })),
      ...steps.map((step) => ({ step })),
    ];
    let result: ProcessResult = { kind: "never launched" };
    for (const stage of stages) {
      const attachment = stage === stages.at(-1) ? this.attachment : undefined;
      const lacksClient = attachment !== undefined && !(await attachment.waitForClient());
      if (lacksClient) this.stop("detached", false);
      if (this.#isPastLease) this.stop("lease", true);
      if (this.#stopReason) return { result, stop: this.#stopReason };
      if (stage.after) this.#pendingAfterHooks.push(stage.after);
      if (!stage.step) continue;
      this.#hasReachedLastStep = stage === stages.at(-1);
      this.#applyLimits();
      const run = new StepRun(this.launch, this.tools, this.#spool);
      const isLast = (result: ProcessResult) => stage === stages.at(-1) || run.wasStopped || !isZeroExit(result);
      this.#current = { run, isHook: stage.hook !== undefined };
      const onEnded = (result: ProcessResult) => {
        this.#hasSucceeded =
          stage === stages.at(-1) && !run.wasStopped && !this.#afterStartFailure && isZeroExit(result);
        this.#noteStepEnded(isLast(result));
      };
      const running = run.run(stage.step, onEnded, attachment);
      if (this.launch.journalsWhenUp && stage === stages.at(-1)) void this.#recordWhenUp(run);
      result = attributeToHook(stage.hook, await running);
      this.#current = undefined;
      this.#usage = addUsage(this.#usage, run.usage);
      this.#lacksUsage ||= !run.usage && stage.hook === undefined;
      if (this.#afterStartFailure && result.kind !== "lost")
        return { result: this.#afterStartFailure, stop: this.#stopReason };
      // A stop that came after the exit changed nothing, and must not change the outcome.
      if (isLast(result)) return { result, stop: run.wasStopped ? this.#stopReason : undefined };
    }
    return { result };
  }

  async #runAfterHook(hook: AfterHook, outcome: AttemptOutcome): Promise<ProcessResult> {
    const { name, limitMs, forcedLimitMs } = hook;
    if (this.#isForced && forcedLimitMs === 0) {
      this.#spool.note(`${name} was skipped, as the job was stopped by force`);
      return { kind: "never launched" };
    }
    try {
      if (hook.jobFolder) removeIfLink(hook.jobFolder);
    } catch (error) {
      this.#spool.note(`${name} was skipped, as the job's folder may be a link: ${getErrorMessage(error)}`);
      return { kind: "never launched" };
    }
    this.#applyLimits();
    const run = new StepRun(this.launch, this.tools, this.#spool);
    const env = { ...hook.env, ...buildAfterHookVariables(outcome) };
    const running = run.run({ ...hook, env }, () => this.#noteStepEnded(true));
    this.#current = { run, after: hook };
    run.killIn(limitMs);
    if (this.#isForced) run.force(forcedLimitMs);
    const result = await running;
    this.#current = undefined;
    this.#usage = addUsage(this.#usage, run.usage);
    const why = this.#isForced ? "the job was stopped by force" : `it may take only ${formatDuration(limitMs)}`;
    const failure = run.wasSignalled ? `was killed, as ${why}` : describeHookFailure(result);
    if (failure) this.#spool.note(`${name} ${failure}`);
    return result;
  }

  #concludeUsage(): ResourceUsage | undefined {
    const ofCgroup = this.launch.cgroup && readCgroupUsage(this.launch.cgroup.folders);
    const isKnown = (this.#usage && !this.#lacksUsage) || ofCgroup?.cpuSeconds;
    const usage = isKnown ? takeHighest(this.#usage, ofCgroup) : undefined;
    // A process's own peak includes libraries that others had loaded, and so can be above the limit.
    const peakMemoryBytes = this.#isCgroupPeakWhole && ofCgroup?.peakMemoryBytes;
    return usage && peakMemoryBytes ? { ...usage, peakMemoryBytes } : usage;
  }

  #noteStepEnded(isLastStep: boolean): void {
    this.#isOver = isLastStep && this.#pendingAfterHooks.length === 0;
    // If the job has filled the disk, no room is made until the after hooks have run, so their output must not wait for
    // room.
    if (!this.#isOver) this.#spool.allowBacklog();
  }

  /** Waits a moment after a failed write, and resolves with whether another try is worthwhile. */
  async #waitForRoom(error: unknown): Promise<boolean> {
    if (!SHORTAGE_CODES.includes(getErrorCode(error) ?? "") || (this.#isForced && this.#hasClearedScratch))
      return false;
    await pause(RETRY_MS);
    if (this.#isOver) {
      // The job's own files may be what fills the disk, and the agent would remove those only after the end is
      // recorded.
      this.events.onDiskFull(this.#hasSucceeded);
      await Promise.allSettled(this.launch.scratch.map(removeTree));
      this.#hasClearedScratch = true;
    }
    return true;
  }
}

/** Keeps a hook that empties or copies the job's folder from doing that to a folder of the job's choice. */
function removeIfLink(folder: string): void {
  if (!existsSync(dirname(folder))) return;
  // The job may have taken the permissions of the folder above away.
  chmodSync(dirname(folder), 0o711);
  if (lstatSync(folder, { throwIfNoEntry: false })?.isSymbolicLink()) unlinkSync(folder);
}

/** Marks a result as that of the named hook, so that it is not taken for the command's own. */
function attributeToHook(hook: string | undefined, result: ProcessResult): ProcessResult {
  if (hook && result.kind === "exit") return { ...result, hook };
  if (hook && result.kind === "launch failure") return { ...result, message: `${hook} ${describeHookFailure(result)}` };
  return result;
}
