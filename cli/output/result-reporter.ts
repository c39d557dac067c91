import { timestampMs } from "@bufbuild/protobuf/wkt";
import { countByState, countEnded, describeCounts } from "../../model/batches.js";
import { printable } from "../../model/text.js";
import { counted, formatDuration } from "../../model/units.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { note } from "../terminal/failure.js";
import { progressLine } from "../terminal/progress-line.js";
import { formatElapsed } from "./cells.js";
import { writeSerially } from "./job-output.js";
import { formatJobLabel } from "./jobs.js";
import { formatTable } from "./print.js";
import type { WaitReporter } from "./wait-reporter.js";

const MAX_FAILURES_SHOWN = 20;
const REDRAW_MS = 100;

/** Keeps the user up to date on many jobs: a result for each, a progress line on a terminal, and a closing summary. */
export class ResultReporter {
  #latest = new Map<string, Job>();
  #failures: Job[] = [];
  readonly #startedAt = performance.now();
  readonly #redrawing = process.stderr.isTTY ? setInterval(() => this.#redraw(), REDRAW_MS).unref() : undefined;

  constructor(
    jobs: Job[],
    private readonly waitReporter: WaitReporter,
    private readonly results: NodeJS.WriteStream | undefined,
  ) {
    this.setJobs(jobs);
  }

  /** Sets the jobs and batches to sum up. Those that a retry has replaced no longer count. */
  setJobs(jobs: Job[]): void {
    this.#latest = new Map(jobs.map((job) => [job.id, this.#latest.get(job.id) ?? job]));
    this.#failures = this.#failures.filter((job) => this.#isCounted(job));
  }

  #isCounted({ id, member }: Job): boolean {
    return this.#latest.has(id) || this.#latest.has(member?.batchId ?? id);
  }

  formatLabel(job: Job): string {
    return formatJobLabel(job, this.#latest.size > 1);
  }

  /** Takes the latest state of a job or batch that is being followed. */
  update(job: Job): void {
    if (this.#latest.has(job.id)) this.#latest.set(job.id, job);
    // There is no need to say that a job waits for another, when both are followed here.
    const isAmongOthers = this.#latest.size > 1;
    const isQuiet = isAmongOthers && job.state === JobState.BLOCKED && !job.awaitsApproval;
    this.waitReporter.update(
      isQuiet ? { ...job, reason: "" } : job,
      isAmongOthers ? `[${this.formatLabel(job)}] ` : "",
    );
  }

  /** Prints the result of a job or a batch's member that has ended. */
  async reportResult(job: Job): Promise<void> {
    const hasFailed = job.state !== JobState.SUCCEEDED && job.state !== JobState.CANCELED;
    if (hasFailed && this.#isCounted(job) && this.#failures.length < MAX_FAILURES_SHOWN) this.#failures.push(job);
    if (this.results) await writeSerially(this.results, `[${this.formatLabel(job)}] ${printable(formatResult(job))}\n`);
  }

  /** Give the pipeline, if the jobs are those of one. */
  printSummary(pipeline?: Job): void {
    clearInterval(this.#redrawing);
    const jobs = pipeline ? [pipeline] : [...this.#latest.values()];
    const counts = countByState(jobs);
    const times = jobs.flatMap(({ createdAt, endedAt }) => [createdAt ?? [], endedAt ?? []].flat()).map(timestampMs);
    const time = formatDuration(Math.max(...times) - Math.min(...times));
    note(
      counts.total === 0
        ? "there was nothing to add"
        : `${counted(counts.total, "job")} in ${time}: ${describeCounts(counts)}`,
    );
    if (this.#failures.length > 0) {
      const columns = {
        JOB: (job: Job) => this.formatLabel(job),
        AGENT: (job: Job) => job.agentName,
        ID: (job: Job) => job.id,
        "WHAT WENT WRONG": (job: Job) => `${job.reason}${job.failureAllowed ? " (allowed)" : ""}`,
      };
      const lines = formatTable(
        columns,
        this.#failures.sort((a, b) => Number(a.sequence - b.sequence)),
        process.stderr,
      );
      const more = counts.failed + counts.timedOut + counts.lost - this.#failures.length;
      process.stderr.write([...lines, ...(more > 0 ? [`and ${more} more`] : [])].map((line) => `  ${line}\n`).join(""));
    }
    const toRetry = jobs.filter(
      ({ members, state, startedAt }) => members && startedAt && state !== JobState.SUCCEEDED,
    );
    for (const { id, name, retriedAs } of toRetry) {
      if (retriedAs) note(`${jobs.length > 1 ? name : "it"} was retried as ${retriedAs}`);
      else note(`to run the rest${jobs.length > 1 ? ` of ${name}` : ""} again: muster job retry ${id}`);
    }
  }

  #redraw(): void {
    const counts = countByState([...this.#latest.values()]);
    const seconds = Math.floor((performance.now() - this.#startedAt) / 1000);
    const time = seconds > 0 ? ` after ${formatDuration(1000 * seconds)}` : "";
    progressLine.show(`${countEnded(counts)} of ${counts.total} done${time}: ${describeCounts(counts)}`);
  }
}

function formatResult(job: Job): string {
  const where = job.attempt > 0 && job.agentName ? ` on ${job.agentName} in ${formatElapsed(job)}` : "";
  if (job.state === JobState.SUCCEEDED) return `succeeded${where}`;
  if (job.state === JobState.FAILED) return `failed${where}: ${job.reason}`;
  // In the other final states, the reason starts with the state.
  return where ? `${job.reason},${where}` : job.reason;
}
