import { readFileSync } from "node:fs";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import PQueue from "p-queue";
import { type Attempt, type Job, JobState, type Muster, Role, refusalOf } from "../../client/index.js";
import { toAgentStatusName } from "../../model/agent-statuses.js";
import { toJobStateName } from "../../model/states.js";
import type { Lab } from "../support/lab.js";
import { until } from "../support/until.js";
import { now } from "./clock.js";
import type { Cluster } from "./cluster.js";
import { attemptsOf, type JobEvidence, type JobRecord } from "./evidence.js";
import { receive } from "./readings.js";
import { readPrinted, readTrace } from "./traces.js";

// A server throttles an address after 100 bad tokens in a minute.
const MOST_TRESPASSES = 80;

/** Completes each job's evidence once the faults are over. Returns the IDs of jobs that no client knows. */
export async function collect({ lab, servers }: Cluster, jobs: JobEvidence[], signal: AbortSignal) {
  const clients = Object.values(servers).map(({ client }) => client);
  const [admin] = clients;
  const jobProcesses = () => lab.pidsIn(lab.dir, /job\.sh/);
  // A lost attempt may run until its agent hears of that. Whatever outlasts this wait is reported as a survivor.
  await until("the agents hold nothing", async () => {
    const { agents } = await admin.fleet.listAgents({});
    const areIdle = agents.every(({ status }) => toAgentStatusName(status) === "idle");
    return signal.aborted || (areIdle && jobProcesses().length === 0);
  }).catch(() => {});
  const survivors = jobProcesses().map((pid) => ({ pid, name: jobNameOf(pid) }));

  const listing = await listAll(admin);
  const queue = new PQueue({ concurrency: 12 });
  const wallClockAhead = Date.now() - now();
  await queue.addAll(
    jobs.map((job, index) => async () => {
      signal.throwIfAborted();
      job.survivors = survivors.filter(({ name }) => name === job.name).map(({ pid }) => pid);
      readOwnAccount(lab, job);
      const listed = listing.get(job.id ?? "");
      if (listed) await askServer(clients[index % clients.length], job, listed, wallClockAhead);
    }),
  );
  await trespass(admin, jobs);
  const known = new Set(jobs.map(({ id }) => id));
  return [...listing.keys()].filter((id) => !known.has(id));
}

function readOwnAccount(lab: Lab, job: JobEvidence) {
  job.trace = readTrace(lab, job.name);
  for (const { attempt } of job.trace) job.printed[attempt] ??= readPrinted(lab, job.name, attempt);
}

/** Calls are most of the cost of a large run, so none is made for what the listing already tells. */
async function askServer(client: Muster, job: JobEvidence, listed: Job, wallClockAhead: number) {
  const { id, attempt, state } = listed;
  const isItsOnlyAttempt = attempt === 1 && (state === JobState.SUCCEEDED || state === JobState.FAILED);
  const isPlain = isItsOnlyAttempt && !job.printed[1]?.stdout.length;
  const full = isPlain ? undefined : (await client.jobs.getJob({ id })).job;
  job.record = recordOf(listed, isPlain ? [{ ...listed, number: 1 }] : (full?.attempts ?? []), wallClockAhead);
  job.record.usage = full && {
    total: full.usage?.cpuSeconds ?? 0,
    byAttempt: Object.fromEntries(full.attempts.map(({ number, usage }) => [number, usage?.cpuSeconds ?? 0])),
  };
  const [first] = job.record.attempts;
  if (first) first.claimed = full?.events.some(({ cause }) => cause.endsWith("(claimed ahead)"));
  if (isPlain) return;
  for await (const message of client.logs(id, { attempt: 1, laterAttempts: true })) receive(job.stored, message);
}

function recordOf(
  { state, exitCode, reason }: Job,
  attempts: Omit<Attempt, "$typeName">[],
  wallClockAhead: number,
): JobRecord {
  const timeOf = (stamp?: Timestamp) => (stamp ? timestampMs(stamp) - wallClockAhead : now());
  return {
    state: toJobStateName(state),
    exitCode,
    reason,
    attempts: attempts.map((attempt) => ({
      number: attempt.number,
      agent: attempt.agentName,
      state: toJobStateName(attempt.state),
      exitCode: attempt.exitCode,
      reason: attempt.reason,
      startedAt: timeOf(attempt.startedAt),
      endedAt: timeOf(attempt.endedAt),
    })),
  };
}

/** Tries the tokens of attempts that have been reported, and a token for another pool on the same jobs. */
async function trespass(admin: Muster, jobs: JobEvidence[]) {
  await admin.pools.createPool({ name: "elsewhere" });
  const scope = { case: "user" as const, value: { role: Role.OPERATOR, pools: ["elsewhere"] } };
  const outsider = (await admin.tokens.createToken({ scope })).secret;
  const bearing = (token: string) => ({ headers: { authorization: `Bearer ${token}` } });
  const tokens = jobs.flatMap((job) =>
    job.trace
      .filter(({ event, attempt }) => event === "token" && attemptsOf(job)[attempt - 1]?.exitCode !== undefined)
      .map(({ attempt, details: [token] }) => ({ job, attempt, token })),
  );
  for (const { job, attempt, token } of tokens.slice(-MOST_TRESPASSES)) {
    if (await isAllowed(admin.tokens.whoAmI({}, bearing(token)))) {
      job.trespasses.push(`the token of attempt ${attempt} works after its end was reported`);
    }
    if (await isAllowed(admin.jobs.getJob({ id: job.id }, bearing(outsider)))) {
      job.trespasses.push("a token for another pool can read it");
    }
  }
}

async function isAllowed(call: Promise<unknown>) {
  try {
    await call;
    return true;
  } catch (error) {
    if (!refusalOf(error)) throw error;
    return false;
  }
}

async function listAll(client: Muster) {
  const jobs = new Map<string, Job>();
  let pageToken = "";
  do {
    const page = await client.jobs.listJobs({ pageSize: 1000, pageToken });
    for (const job of page.jobs) jobs.set(job.id, job);
    pageToken = page.nextPageToken;
  } while (pageToken);
  return jobs;
}

function jobNameOf(pid: number) {
  try {
    const entries = readFileSync(`/proc/${pid}/environ`, "latin1").split("\0");
    const { NAME, MEMBER, MUSTER_JOB_INDEX } = Object.fromEntries(entries.map((entry) => entry.split("=")));
    return MEMBER ? `${NAME.replace(/-\d+$/, "")}-${MUSTER_JOB_INDEX}` : NAME;
  } catch {
    return undefined;
  }
}
