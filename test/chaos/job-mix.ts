import { fileURLToPath } from "node:url";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type { JobInit } from "../../client/index.js";
import type { Ties } from "./evidence.js";
import type { Random } from "./random.js";

export interface PlannedJob {
  name: string;
  retries: number;
  fenced: boolean;
  /** How long the first attempt runs, in ticks of 0.2 s, and what it exits with. */
  ticks: number;
  exit: number;
  /** The same for later attempts. */
  retryTicks: number;
  retryExit: number;
  /** What it exits with on SIGTERM. */
  onSignal: number | "ignore";
  /** Random bytes on each stream, each tick. */
  noise: number;
  silent?: boolean;
  /** Leaves a process in a session of its own, which never exits. */
  child?: boolean;
  triesToken?: boolean;
  timeoutMs?: number;
  followed?: boolean;
  cancel?: { after: "submission" | "start"; delayMs: number; force: boolean };
  ties?: Ties;
}

export const ENDLESS = -1;
export const SCRIPT = fileURLToPath(new URL("job.sh", import.meta.url));
const GRACE_MS = 700;

export function plainJob(name: string): PlannedJob {
  return { name, retries: 0, fenced: false, ticks: 0, exit: 0, retryTicks: 0, retryExit: 0, onSignal: 0, noise: 0 };
}

/** Exits at once. Most print nothing, because reading a log back costs more than running the job. */
export function quickJob(name: string, random: Random): PlannedJob {
  const retries = random.pick([0, 0, 1, 2]);
  return {
    ...plainJob(name),
    retries,
    fenced: random.percent(retries > 0 ? 75 : 25),
    silent: random.percent(75),
    exit: random.percent(5) ? random.between(1, 100) : 0,
    retryExit: random.percent(30) ? random.between(1, 100) : 0,
    cancel: random.percent(2) ? { after: "submission", delayMs: random.between(0, 500), force: false } : undefined,
  };
}

/** Runs for long enough to meet a fault. */
export function eventfulJob(name: string, random: Random): PlannedJob {
  const job: PlannedJob = {
    ...quickJob(name, random),
    silent: false,
    ticks: random.percent(20) ? random.between(25, 60) : random.between(1, 12),
    retryTicks: random.between(0, 5),
    onSignal: random.pick([0, 7, "ignore"] as const),
    child: random.percent(25),
    triesToken: random.percent(12),
    followed: random.percent(35),
  };
  // Only Muster can end an endless job, so a cancel or a timeout that gets lost shows on a machine of any speed.
  const endless = { ticks: ENDLESS, retryTicks: ENDLESS };
  const cancel = { after: "start", delayMs: random.between(0, 2500), force: random.percent(25) } as const;
  return random.pick<() => PlannedJob>([
    () => job,
    () => ({ ...job, exit: random.between(1, 100) }),
    () => ({ ...job, ticks: random.between(2, 12), noise: random.between(1, 100_000), followed: true }),
    () => ({ ...job, ...endless, timeoutMs: random.between(100, 1500) }),
    () => ({
      ...job,
      ...endless,
      cancel: { ...cancel, after: random.pick(["start", "start", "submission"] as const) },
    }),
    () => ({ ...job, cancel }),
  ])();
}

export function specOf(job: PlannedJob, labFolder: string): JobInit {
  const { group, agent, gpus, exclusive, needs, saves, batch } = job.ties ?? {};
  return {
    ...{ group, needs, batch },
    require: agent ? { name: agent } : {},
    resources: gpus ? { gpu: gpus } : {},
    exclusive,
    artifacts: saves ? ["*.made"] : [],
    name: job.name,
    kind: { case: "command", value: { argv: ["sh", SCRIPT] } },
    retries: job.retries,
    // Left out where the default gives the same, so that the default is tested too.
    fence: job.fenced === (job.retries > 0 || group !== undefined) ? undefined : job.fenced,
    timeout: job.timeoutMs === undefined ? undefined : durationFromMs(job.timeoutMs),
    grace: durationFromMs(GRACE_MS),
    env: {
      LAB: labFolder,
      NAME: job.name,
      TICKS: `${job.ticks}`,
      EXIT: `${job.exit}`,
      RETRY_TICKS: `${job.retryTicks}`,
      RETRY_EXIT: `${job.retryExit}`,
      ON_SIGNAL: `${job.onSignal}`,
      NOISE: `${job.noise}`,
      SILENT: job.silent ? "yes" : "",
      CHILD: job.child ? "yes" : "",
      MEMBER: batch ? "yes" : "",
      RENDEZVOUS: batch?.allOrNothing ? "yes" : "",
      SAVES: saves ? "yes" : "",
      TRY_TOKEN: job.triesToken ? "yes" : "",
    },
  };
}
