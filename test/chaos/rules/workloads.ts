import { GPUS } from "../cluster.js";
import { type AttemptRecord, attemptsOf, type Evidence, type JobEvidence, notesOf } from "../evidence.js";
import { metLongOutage, metSupervisorFault } from "../outages.js";
import type { Rule } from "./rule.js";

export const WORKLOAD_RULES: Rule[] = [
  {
    promise: 2,
    name: "groups keep their limit and order",
    *breaches(job, run) {
      const limit = job.asked.group?.limit ?? job.asked.batch?.maxParallel;
      const [start] = job.trace;
      if (!limit || !start) return;
      const peers = job.asked.group
        ? run.jobs.filter(({ asked }) => asked.group?.name === job.asked.group?.name)
        : siblingsOf(job, run);
      // An attempt that is lost may run on, unless it is fenced and something is there to kill it.
      const counts = (peer: JobEvidence, attempt: AttemptRecord) =>
        attempt.state !== "lost" ||
        (peer.asked.fenced && !(metSupervisorFault(run, attempt) && metLongOutage(run, attempt, true)));
      const ahead = peers
        .slice(0, peers.indexOf(job))
        .filter((peer) =>
          attemptsOf(peer).some(
            (attempt) => counts(peer, attempt) && notesOf(peer, attempt.number).some(({ at }) => at > start.at),
          ),
        );
      if (ahead.length >= limit) yield `it started before ${ahead.map(({ name }) => name).join(" and ")} had ended`;
    },
  },
  {
    promise: 2,
    name: "jobs get what they asked for, and share no GPU",
    *breaches(job, run) {
      const { agent, exclusive, gpus = exclusive ? GPUS : undefined } = job.asked;
      if (!agent && !gpus) return;
      for (const own of spansOf(job)) {
        if (agent && own.agent !== agent) yield `it ran on ${own.agent}, and required ${agent}`;
        if (new Set(own.units).size !== (gpus ?? 0)) yield `it asked for ${gpus} GPUs, and got "${own.units}"`;
        for (const other of run.jobs.filter((peer) => peer !== job && peer.asked.gpus).flatMap(spansOf)) {
          const isShared = other.agent === own.agent && other.units.some((unit) => own.units.includes(unit));
          if (isShared && other.from < own.to && own.from < other.to) yield `it shared a GPU with ${other.name}`;
        }
      }
    },
  },
  {
    promise: 2,
    name: "a user keeps to the pool's limit",
    *breaches(job, run) {
      if (!run.maxPerUser) return;
      const all = listHeldSpans(run);
      for (const { from } of all.filter(({ name }) => name === job.name)) {
        const running = all.filter((other) => other.from <= from && from <= other.to).length;
        if (running > run.maxPerUser) yield `it started as one of ${running} running jobs`;
      }
    },
  },
  {
    promise: 2,
    name: "an exclusive job has its agent alone",
    *breaches(job, run) {
      if (!job.asked.exclusive) return;
      const all = listHeldSpans(run);
      for (const own of all.filter(({ name }) => name === job.name))
        for (const other of all.filter(({ name, agent }) => name !== job.name && agent === own.agent))
          if (other.from < own.to && own.from < other.to) yield `it shared ${own.agent} with ${other.name}`;
    },
  },
  {
    promise: 1,
    name: "needs come first, with their artifacts",
    *breaches(job, run) {
      for (const start of job.trace.filter(({ event }) => event === "start")) {
        for (const needed of neededBy(job, run)) {
          const end = needed.trace.findLast(({ event }) => event === "end");
          if (end?.details[0] !== "0" || end.at > start.at) yield `it started before ${needed.name} had succeeded`;
          else if (needed.asked.saves && !start.details[3]?.split(",").includes(`${needed.name}.${end.attempt}`))
            yield `it did not get the artifact of ${needed.name}`;
        }
      }
    },
  },
  {
    promise: 4,
    name: "batches stop where they should",
    *breaches(job, run) {
      const { maxFailures, maxParallel, allOrNothing } = job.asked.batch ?? {};
      const members = siblingsOf(job, run);
      if (maxFailures && maxParallel && job === members[0]) {
        const failed = members.filter(({ trace }) =>
          trace.some(({ event, details }) => event === "end" && details[0] !== "0"),
        );
        if (failed.length >= maxFailures + maxParallel) yield `${failed.length} members ran and failed`;
      }
      // Its members wait for each other, so one that times out was started without the rest.
      const hasLoss = members.some(({ record }) => record?.state === "lost");
      const metOutage = members.flatMap(attemptsOf).some((attempt) => metLongOutage(run, attempt, true));
      if (allOrNothing && job.record?.state === "timed_out" && !hasLoss && !metOutage)
        yield "it waited in vain for the other members";
    },
  },
];

/** Whether Muster had cause to cancel the job of its own accord. */
export function hasCauseForCancel(job: JobEvidence, run: Evidence) {
  const { maxFailures, allOrNothing } = job.asked.batch ?? {};
  const members = siblingsOf(job, run);
  const wentWrong = members.filter(({ record }) => ["failed", "timed_out", "lost"].includes(record?.state ?? ""));
  return (
    neededBy(job, run).some(({ record }) => record?.state !== "succeeded") ||
    (maxFailures !== undefined && wentWrong.length >= maxFailures && job.trace.length === 0) ||
    (allOrNothing && members.some(({ trace }) => trace.length === 0))
  );
}

/** The members of its batch, itself included. */
function siblingsOf({ asked }: JobEvidence, { jobs }: Evidence) {
  return asked.batch ? jobs.filter((job) => job.asked.batchName === asked.batchName) : [];
}

function neededBy({ asked: { needs } }: JobEvidence, { jobs }: Evidence) {
  return needs ? jobs.filter(({ name, asked }) => needs.includes(asked.batchName ?? name)) : [];
}

const heldSpans = new WeakMap<Evidence, ReturnType<typeof spansOf>>();

/** A lost attempt may run on after the server has stopped counting it, so it is left out. */
function listHeldSpans(run: Evidence) {
  const isHeld = (job: JobEvidence, number: number) =>
    attemptsOf(job).some((attempt) => attempt.number === number && attempt.state !== "lost");
  const spans =
    heldSpans.get(run) ?? run.jobs.flatMap((job) => spansOf(job).filter(({ attempt }) => isHeld(job, attempt)));
  heldSpans.set(run, spans);
  return spans;
}

function spansOf(job: JobEvidence) {
  return job.trace
    .filter(({ event }) => event === "start")
    .map(({ at, attempt, details: [, agent, units = ""] }) => {
      const to = notesOf(job, attempt).at(-1)?.at ?? at;
      return { name: job.name, attempt, agent, units: units.split(",").filter(Boolean), from: at, to };
    });
}
