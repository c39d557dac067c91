import type { Command } from "commander";
import { connect, type Muster } from "../../client/connect.js";
import type { JobInit } from "../../client/job-client.js";
import { EXIT } from "../../model/exit-codes.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { followJob, waitForJob } from "../following/job.js";
import { InterruptibleSubmitter } from "../submitting/interruptible-submitter.js";
import { note } from "../terminal/failure.js";

/** Submits one job after another and follows each. */
export class TerraformRunner extends InterruptibleSubmitter<Muster> {
  constructor(command: Command) {
    super(
      connect,
      command,
      "canceling, once what is in flight is done; Ctrl-C again kills the engine, which can lose state",
    );
  }

  /**
   * Submits and follows a job, and returns it once it has ended. If it did not succeed, this prints why and sets the
   * exit code.
   */
  run(what: "plan" | "apply", spec: JobInit, options: { isQuiet?: boolean }): Promise<Job> {
    return this.follow(what, this.muster.submit(spec), options);
  }

  /** The same for a job that another call submits. */
  async follow(what: "plan" | "apply", submitted: Promise<Job>, { isQuiet }: { isQuiet?: boolean }): Promise<Job> {
    const [job] = await this.guard(Promise.all([submitted]));
    const { id } = job;
    const sayHowToStop = () => note(`${what} ${id} goes on; to stop: muster job cancel ${id}`);
    process.once("exit", sayHowToStop);
    this.waitReporter.update(job);
    const ended = await (isQuiet ? waitForJob : followJob)(this.muster, id, this.waitReporter);
    process.off("exit", sayHowToStop);
    this.release();

    const { state, reason, attempt } = ended;
    if (state === JobState.SUCCEEDED) return ended;
    const log = isQuiet && attempt > 0 ? `; see: muster job logs ${id}` : "";
    note(`${what} ${id} ${state === JobState.FAILED ? "failed: " : ""}${reason}${log}`);
    // The engine's own exit code is not passed on: it exits with 2 when it crashes, and 2 means that a plan has
    // changes.
    process.exitCode = state === JobState.CANCELED ? EXIT.canceled : EXIT.failure;
    return ended;
  }
}
