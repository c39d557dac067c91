import { setMaxListeners } from "node:events";
import { getErrorMessage } from "../../model/errors.js";
import { pause } from "../../model/waiting.js";
import { HAS_MINIO } from "../support/s3.js";
import { layAmbush } from "./ambush.js";
import { Applies } from "./applies.js";
import { ChaosLab } from "./chaos-lab.js";
import { check, type Violation } from "./checker.js";
import { countClaims } from "./claims.js";
import { Clients } from "./clients.js";
import { now } from "./clock.js";
import { type Cluster, MAX_PER_USER, startCluster, TIMING } from "./cluster.js";
import { collect } from "./collect.js";
import type { Evidence } from "./evidence.js";
import { Faults } from "./faults.js";
import { startGuest } from "./guest.js";
import { keepEvidence } from "./keep.js";
import { Pipelines } from "./pipelines.js";
import { planRounds, type Round } from "./plan.js";
import type { Sabotage } from "./sabotage.js";

export interface Options {
  seed: number;
  jobs: number;
  faults: number;
  minutes: number;
  sabotage?: Sabotage[];
  /** By default it is a bucket, if MinIO is installed. */
  store?: "bucket" | "folder";
  /** Ends the run early, with no verdict. */
  signal?: AbortSignal;
  onProgress?(line: string): void;
}

export interface Outcome {
  evidence: Evidence;
  violations: Violation[];
  rounds: { planned: number; played: number };
  durationMs: number;
  /** After violations, the folder with the evidence and the logs. */
  keptIn?: string;
}

// Longer than the recovery time, so that the short faults of two rounds never add up to an outage that excuses a lost job.
const CALM_MS = TIMING.recoveryMs + 200;
const MOST_BACKLOG = 400;
/** The rest of the time is for the last jobs to end, and for collecting. */
const SHARE_FOR_ROUNDS = 0.85;

export async function runChaos(options: Options): Promise<Outcome> {
  if (process.platform !== "linux") throw new Error("the chaos run needs Linux, for /proc and setsid");
  const began = now();
  const stop = new AbortController();
  setMaxListeners(0, stop.signal);
  const limitMs = options.minutes * 60_000;
  const timer = setTimeout(() => stop.abort(new Error(`${options.minutes} minutes were not enough`)), limitMs);
  options.signal?.addEventListener("abort", () => stop.abort(options.signal?.reason));
  const lab = new ChaosLab();
  try {
    lab.install(options.sabotage);
    const cluster = await startCluster(lab, options.store ?? (HAS_MINIO ? "bucket" : "folder"));
    const { evidence, rounds } = await play(cluster, options, began + SHARE_FOR_ROUNDS * limitMs, stop.signal);
    const violations = check(evidence);
    const keptIn = violations.length > 0 ? keepEvidence(lab, { evidence, violations }) : undefined;
    return { evidence, violations, rounds, durationMs: now() - began, keptIn };
  } catch (cause) {
    const kept = lab.procs.length > 0 ? `; the logs are in ${keepEvidence(lab)}` : "";
    throw new Error(`no verdict: ${getErrorMessage(cause)}${kept}`, { cause });
  } finally {
    clearTimeout(timer);
    stop.abort();
    await lab.close();
  }
}

async function play(cluster: Cluster, options: Options, lastRoundAt: number, signal: AbortSignal) {
  const rounds = planRounds(options.seed, options.jobs, options.faults);
  const clients = new Clients(cluster, signal);
  const faults = new Faults(cluster, signal);
  const applies = cluster.hasEngines ? new Applies(cluster, signal) : undefined;
  const pipelines = options.jobs > 0 ? new Pipelines(cluster, signal) : undefined;
  const guest = options.jobs > 0 ? await startGuest(cluster, signal) : undefined;
  let played = 0;
  for (let isMoving = true; isMoving && played < rounds.length && now() < lastRoundAt; ) {
    await playRound(rounds[played++], cluster, clients, faults, signal);
    await pause(CALM_MS, signal);
    if (signal.aborted) break;
    await faults.reviveCrashed();
    isMoving = await clients.patiently(() => clients.backlog.jobs <= MOST_BACKLOG);
    options.onProgress?.(
      `round ${played} of ${rounds.length}: ${clients.jobs.length} jobs, ${clients.backlog.jobs} live`,
    );
  }
  await Promise.all([applies?.finish(), pipelines?.finish(), guest?.finish()]);
  await clients.finish();
  signal.throwIfAborted();
  await faults.reviveCrashed();
  options.onProgress?.("collecting the evidence");
  const unknown = await collect(cluster, clients.jobs, signal);
  await applies?.collect();
  await pipelines?.collect();
  const inPipelines = new Set(pipelines?.evidence.flatMap(({ jobs }) => jobs.map(({ id }) => id)));
  const ofGuest = await guest?.collect();
  const isGuests = (id: string) => ofGuest?.jobs.some((job) => job.id === id);
  const evidence: Evidence = {
    timing: TIMING,
    maxPerUser: MAX_PER_USER,
    jobs: clients.jobs,
    faults: faults.history,
    crashes: faults.crashes,
    strangers: unknown.filter((id) => !applies?.jobIds.has(id) && !inPipelines.has(id) && !isGuests(id)),
    guest: ofGuest,
    pipelines: pipelines?.evidence,
    applies: applies?.evidence,
    claims: await countClaims(cluster.postgres.url),
  };
  return { evidence, rounds: { planned: rounds.length, played } };
}

async function playRound(round: Round, cluster: Cluster, clients: Clients, faults: Faults, signal: AbortSignal) {
  const workloads = round.workload.length > 0 ? [{ afterMs: 0, jobs: round.workload }] : [];
  const submitting = [...workloads, ...round.submissions].map(async ({ afterMs, jobs }) => {
    await pause(afterMs, signal);
    await clients.submit(jobs);
  });
  // Every fault is awaited first, or one could start a process after the lab has closed.
  const results = await Promise.allSettled([
    round.ambush && layAmbush(round.ambush, cluster, clients, faults),
    ...round.faults.map((fault) => faults.inflict(fault)),
  ]);
  for (const result of results) if (result.status === "rejected") throw result.reason;
  await Promise.all(submitting);
}
