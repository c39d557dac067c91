import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import type { JobInit, Muster } from "../../client/connect.js";
import { EXIT, exitCodeOf } from "../../model/endings.js";
import { isPassing } from "../../model/refusal.js";
import { type Job, JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { failAsMuster, note, reportFailure, UsageError } from "../failure.js";
import { followJob, waitFor } from "../following/job.js";
import { JOB } from "../output/jobs.js";
import { printLines, printOne } from "../output/print.js";
import { Progress } from "../output/progress.js";
import { connectFor, type Output, remoteCommand } from "../remote.js";
import { onStopSignal } from "../signals.js";
import { duration, integer, nonEmpty, oneOf, parser, repeated } from "../values.js";

interface RunOptions extends Output {
  detach?: boolean;
  name?: string;
  pool?: string;
  env?: [string, string][];
  timeout?: number;
  retries?: number;
  stopSignal?: string;
  grace?: number;
  idempotencyKey?: string;
  fence?: boolean;
}

const STOP_SIGNALS = ["TERM", "INT", "HUP", "QUIT", "KILL", "USR1", "USR2", "ABRT", "ALRM", "WINCH"];
// Long enough for a server to restart.
const SUBMIT_RETRY_MS = 10_000;

const variable = parser((text): [string, string] => {
  const [, name, value] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined || value === undefined) throw new Error("expected NAME=VALUE");
  return [name, value];
});

export function addRunCommand(program: Command): void {
  remoteCommand(
    program,
    "run",
    "Run a command on an agent, with no shell, and follow it. Ctrl-C cancels, twice forces.",
  )
    .usage("[options] -- <command> [args...]")
    .argument("[command...]")
    .passThroughOptions()
    .option("-d, --detach", "print the job's ID, and return at once")
    .option("--name <name>", "a name to find it by (default: the command line)", nonEmpty)
    .option("--pool <pool>", "the pool to run in (default: default)", nonEmpty)
    .option("-e, --env <name=value>", "set a variable; may be repeated", repeated(variable))
    .option("--timeout <duration>", "stop each attempt after this long", duration(1, 365))
    .option("--retries <n>", "try again after a failure, a timeout or a loss (default: 0)", integer(0, 1000))
    .option("--stop-signal <signal>", "sent on a cancel or a timeout (default: TERM)", stopSignal)
    .option("--grace <duration>", "from the stop signal to SIGKILL (default: 10s)", duration(0, 1))
    .option("--idempotency-key <key>", "the same key gives the same job, and not a second one", nonEmpty)
    .option("--fence", "kill an attempt whose agent loses the server (default with --retries)")
    .option("--no-fence", "let it run on, even if a retry may overlap it")
    .action(run);
}

async function run(argv: string[], options: RunOptions, command: Command): Promise<void> {
  if (!argv[0]) throw new UsageError("there is no command to run; give one, as in: muster run -- echo hello");
  failAsMuster();
  const progress = new Progress();
  let job: Job | undefined;
  let interrupted = false;
  const onRetry = (error: unknown, inDoubt: boolean) => {
    // Nothing has reached the server, so there is nothing to cancel, and nothing must be submitted now.
    if (interrupted && !job && !inDoubt) process.exit(EXIT.canceled);
    progress.onRetry(error, inDoubt);
  };
  const muster = connectFor(command, { retryForMs: SUBMIT_RETRY_MS, onRetry });
  const submitted = muster.submit(specOf(argv, options), { idempotencyKey: options.idempotencyKey });
  if (!options.detach) {
    cancelOnInterrupt(muster, submitted);
    onStopSignal(() => {
      interrupted = true;
    });
  }
  job = await submitted;
  const { id } = job;
  if (options.detach) {
    if (options.json) printOne(JOB, job, options);
    else printLines([id]);
    return;
  }

  progress.see(job);
  let ended: Job | undefined;
  process.once("exit", () => ended || note(`job ${id} goes on; stop it with: muster job cancel ${id}`));
  ended = options.json ? await waitFor(muster, id, progress) : await followJob(muster, id, progress);
  if (options.json) printOne(JOB, ended, options);
  // A command that failed in the ordinary way has spoken for itself.
  const isOwnExit = ended.reason === `exited with code ${ended.exitCode}`;
  if (!isOwnExit || (ended.state !== JobState.SUCCEEDED && process.stderr.isTTY)) note(describeEnd(ended));
  process.exitCode = exitCodeOf(ended);
}

function describeEnd({ id, state, reason }: Job): string {
  return state === JobState.FAILED ? `job ${id} failed: ${reason}` : `job ${id} ${reason}`;
}

function cancelOnInterrupt(muster: Muster, submitted: Promise<Job>): void {
  const words = ["canceling; press Ctrl-C again to force", "killing; press Ctrl-C again to stop waiting"];
  let count = 0;
  const cancel = async (force: boolean) => {
    const { id } = await submitted;
    for (;;) {
      try {
        return await muster.jobs.cancelJobs({ ids: [id], force });
      } catch (error) {
        if (!isPassing(error)) return reportFailure(error);
      }
    }
  };
  const interrupt = () => {
    const message = words[count++];
    if (!message) process.exit(EXIT.canceled);
    note(message);
    cancel(count > 1).catch(() => {});
  };
  onStopSignal(interrupt);
}

function specOf(
  argv: string[],
  { name, pool, env = [], timeout, retries, stopSignal, grace, fence }: RunOptions,
): JobInit {
  return {
    kind: { case: "command", value: { argv } },
    ...{ name, pool, retries, stopSignal, fence },
    env: Object.fromEntries(env),
    timeout: timeout === undefined ? undefined : durationFromMs(timeout),
    grace: grace === undefined ? undefined : durationFromMs(grace),
  };
}

function stopSignal(text: string): string {
  return `SIG${oneOf(STOP_SIGNALS)(text.replace(/^sig/i, ""))}`;
}
