import type { Command } from "commander";
import type { JobInit, Muster } from "../../client/connect.js";
import { EXIT } from "../../model/endings.js";
import { isPassing } from "../../model/refusal.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { note, reportFailure } from "../failure.js";
import { followJob, waitFor } from "../following/job.js";
import { Progress } from "../output/progress.js";
import { connectFor } from "../remote.js";
import { onStopSignal } from "../signals.js";

// Long enough for a server to restart.
const SUBMIT_RETRY_MS = 10_000;
const INTERRUPT_WORDS = [
  "canceling, once what is in flight is done; Ctrl-C again kills the engine, which can lose state",
  "killing; press Ctrl-C again to stop waiting",
];

/** Submits one job after another and follows each. Ctrl-C cancels the present one, and twice forces. */
export class Runner {
  readonly muster: Muster;
  readonly #progress = new Progress();
  #submitted: Promise<Job> | undefined;
  #isAccepted = false;
  #isListening = false;
  #interrupts = 0;

  constructor(command: Command) {
    const onRetry = (error: unknown, inDoubt: boolean) => {
      // Nothing has reached the server, so there is nothing to cancel, and nothing must be submitted now.
      if (this.wasInterrupted && !this.#isAccepted && !inDoubt) process.exit(EXIT.canceled);
      this.#progress.onRetry(error, inDoubt);
    };
    this.muster = connectFor(command, { retryForMs: SUBMIT_RETRY_MS, onRetry });
  }

  /** A cancel may come too late for its own job, and must then stop the next. */
  get wasInterrupted(): boolean {
    return this.#interrupts > 0;
  }

  /** Returns the job as it ended. If that was badly, it has said so and set the exit code. */
  async run(what: "plan" | "apply", spec: JobInit, { isQuiet }: { isQuiet?: boolean }): Promise<Job> {
    this.#isAccepted = false;
    this.#submitted = this.muster.submit(spec);
    if (!this.#isListening) onStopSignal(() => this.#interrupt());
    this.#isListening = true;
    const job = await this.#submitted;
    this.#isAccepted = true;

    const { id } = job;
    const sayHowToStop = () => note(`${what} ${id} goes on; to stop: muster job cancel ${id}`);
    process.once("exit", sayHowToStop);
    this.#progress.see(job);
    const ended = await (isQuiet ? waitFor : followJob)(this.muster, id, this.#progress);
    process.off("exit", sayHowToStop);
    this.#submitted = undefined;

    const { state, reason, attempt } = ended;
    if (state === JobState.SUCCEEDED) return ended;
    const log = isQuiet && attempt > 0 ? `; see: muster job logs ${id}` : "";
    note(`${what} ${id} ${state === JobState.FAILED ? "failed: " : ""}${reason}${log}`);
    // Never the engine's own code, since a crash has 2.
    process.exitCode = state === JobState.CANCELED ? EXIT.canceled : EXIT.failure;
    return ended;
  }

  #interrupt(): void {
    const message = INTERRUPT_WORDS[this.#interrupts++];
    if (!message || !this.#submitted) process.exit(EXIT.canceled);
    note(message);
    const force = this.#interrupts > 1;
    this.#submitted.then(({ id }) => this.#cancel(id, force)).catch(() => {});
  }

  async #cancel(id: string, force: boolean): Promise<unknown> {
    for (;;) {
      try {
        return await this.muster.jobs.cancelJobs({ ids: [id], force });
      } catch (error) {
        if (!isPassing(error)) return reportFailure(error);
      }
    }
  }
}
