import { AGENT_TIMEOUT_MS } from "./cluster.js";
import { attemptsOf, type Evidence, type GuestEvidence, type Log } from "./evidence.js";
import { mayBeLost, touches } from "./outages.js";
import type { Outcome } from "./run.js";

const MOST_SHOWN = 15;

export function summarize({ evidence, violations, rounds, durationMs, keptIn }: Outcome) {
  const { jobs, claims, guest, pipelines = [] } = evidence;
  const faults = evidence.faults.filter(({ part }) => part !== "harness");
  const long = faults.filter(({ from, to }) => to - from > AGENT_TIMEOUT_MS);
  const followed = jobs.flatMap((job) => (job.followed ? [job.followed] : []));
  const notes = jobs.flatMap(({ trace }) => trace);
  const rows = {
    jobs: tally(jobs.map(({ record }) => record?.state ?? "missing")),
    attempts: tally(jobs.flatMap(attemptsOf).map(({ state }) => state)),
    exposed: `${countExposed(evidence)} attempts ran through a fault that was no excuse to lose them`,
    ...(claims && { claims: `${claims.started} became attempts, ${claims.givenBack} were given back` }),
    ...(guest && { "second user": `${guest.jobs.length} jobs, of which ${countWaits(guest)} had to wait` }),
    ...summarizeApplies(evidence),
    "pipeline runs": tally(pipelines.flatMap(({ runs }) => runs.map(({ toldState }) => toldState))),
    faults: tally(faults.map(({ part, action }) => `${part} ${action}`)),
    "long faults": `${long.length} outlasted the agent timeout`,
    stalls: `${evidence.faults.length - faults.length} of the harness itself`,
    cancels: `${jobs.filter(({ cancel }) => cancel?.reply).length}`,
    "token calls": tally(notes.filter(({ event }) => event === "call").map(({ details }) => `HTTP ${details[1]}`)),
    "bytes checked": `${bytesIn(jobs.map(({ stored }) => stored))} stored, ${bytesIn(followed)} by ${followed.length} followers`,
    duration: `${Math.round(durationMs / 1000)} s, ${rounds.played} of ${rounds.planned} rounds`,
    violations: tally(violations.map(({ rule }) => rule)),
    ...(keptIn && { evidence: keptIn }),
  };
  return [
    ...Object.entries(rows).map(([label, text]) => `${label.padEnd(14)}${text}`),
    ...violations
      .slice(0, MOST_SHOWN)
      .map(({ promise, job, detail }) => `  promise ${promise}, ${job ?? "the run"}: ${detail}`),
  ].join("\n");
}

function summarizeApplies({ applies }: Evidence) {
  if (!applies) return { applies: "none, as terraform or tofu is not installed" };
  const held = applies.filter((apply) => apply.held);
  const created = applies.flatMap(({ created, inState }) => created.map((name) => inState.includes(name)));
  return {
    applies: tally(applies.flatMap(({ engine, ending }) => (ending ? `${engine} ${ending}` : []))),
    resources: `${created.length} created, ${created.filter(Boolean).length} in a state; ${held.length} workspaces held`,
  };
}

/** Shows how much "lost only with cause" had to judge: under endless faults it would excuse everything. */
function countExposed(evidence: Evidence) {
  const faults = evidence.faults.filter(({ part }) => part !== "client link" && part !== "harness");
  return evidence.jobs.flatMap((job) =>
    attemptsOf(job).filter((attempt) => {
      const isOnPath = ({ part, owner }) => owner === attempt.agent || /server|database|store/.test(part);
      const wasHit = faults.some((fault) => touches(fault, attempt) && isOnPath(fault));
      return wasHit && !mayBeLost(evidence, attempt, job.asked.fenced);
    }),
  ).length;
}

/** A job that is allocated before its user hears of it gives the rule of fair share nothing to judge. */
function countWaits({ jobs, allocations }: GuestEvidence) {
  return jobs.filter(({ id, acceptedAt }) => (allocations.find(({ jobId }) => jobId === id)?.at ?? 0) > acceptedAt)
    .length;
}

function bytesIn(logs: Log[]) {
  return logs.flatMap(Object.values).reduce((sum, { stdout, stderr }) => sum + stdout.length + stderr.length, 0);
}

function tally(words: string[]) {
  const counts = new Map<string, number>();
  for (const word of words.toSorted()) counts.set(word, (counts.get(word) ?? 0) + 1);
  const parts = [...counts].map(([word, count]) => `${word} ${count}`);
  return words.length > 0 ? `${words.length}: ${parts.join(", ")}` : "0";
}
