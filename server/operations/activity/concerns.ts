import { create } from "@bufbuild/protobuf";
import { isOnline } from "../../../model/agent-statuses.js";
import { formatPlanCounts } from "../../../model/plans.js";
import { type Concern, ConcernKind, ConcernSchema } from "../../../proto/gen/muster/v1/activity_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { hasRole, listPlaces, listWholePools, ownsServer } from "../../base/access/rights.js";
import { type PlaceFilter, resolvePlaceFilter } from "../../base/pools/access.js";
import { findLastingObstacle } from "../../core/scheduler/forecast.js";
import { selectAgentsWithStatus, selectQueueHeads } from "../../core/scheduler/store.js";
import { explainRelease } from "../../core/scheduler/wait-reasons.js";
import { selectUnhealthyAgents } from "../../core/state/agent-store.js";
import { selectDueApprovals } from "../../core/state/approval-store.js";
import type { Context } from "../../core/state/context.js";
import { selectMachinePools } from "../../features/machines/pool-store.js";
import { findProviderFailure } from "../../features/machines/status.js";
import { selectFailingRepos } from "../../features/repos/store/repo-store.js";
import { explainDeadToken } from "../../features/schedules/describe.js";
import { selectSchedules } from "../../features/schedules/store.js";
import { explainLock } from "../../features/terraform/describe/lock.js";
import { readSummaryOutline } from "../../features/terraform/sealed/messages.js";
import { selectPlansAwaitingApproval } from "../../features/terraform/store/plan-store.js";
import { getWorkspacePlace, selectHeldWorkspaces } from "../../features/terraform/store/workspace-store.js";
import { selectFailingWebhooks } from "../../features/webhooks/failure-store.js";
import type { Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import type { DiskShortage } from "../../platform/disk/disk.js";
import {
  type JobGroup,
  selectCrashLoopingJobs,
  selectJobsAwaitingRelease,
  selectJobsOnRemovedAgents,
} from "./job-concern-store.js";
import { selectQueueSummaries } from "./live-store.js";

type ConcernDetails = Pick<Concern, "pool" | "subject" | "name" | "reason"> & { since: Date | null; count?: number };
type Pools = string[] | null;

const MAX_PER_KIND = 20;
const MAX_PARKED_QUEUES = 1000;

export async function listConcerns(context: Context, user: User, pool: string): Promise<Concern[]> {
  const { db } = context;
  const places = await resolvePlaceFilter(db, user, pool);
  const { pools } = places;
  const agents = await selectUnhealthyAgents(db, pools);
  const silent = agents.filter(({ status, disconnected }) => disconnected || !isOnline(status));
  const unfit = agents.filter((agent) => !silent.includes(agent));
  const detailsByKind: [ConcernKind, ConcernDetails[]][] = [
    [ConcernKind.DISK_FULL, describeShortage(context.disk?.findShortage())],
    [ConcernKind.STORAGE_FAILING, describeShortage(context.storage.findOutage())],
    [ConcernKind.PROVIDER_FAILING, await findFailingProviders(db, pools)],
    [ConcernKind.JOB_FITS_NOWHERE, await findStuckJobs(context, pools)],
    ...(await findJobConcerns(db, pools)),
    [ConcernKind.SCHEDULE_STALLED, await findStalledSchedules(db, user, places)],
    [ConcernKind.REPO_FAILING, await findFailingRepos(db, pools)],
    [ConcernKind.WEBHOOK_FAILING, await findFailingWebhooks(db, user, pools)],
    [
      ConcernKind.AGENT_SILENT,
      silent.map(({ id, status, heardAt, ...agent }) => {
        const reason = `it ${agent.disconnected ? "is disconnected" : "has stopped reporting"}${status === "errored" ? ", and was given up on" : ""}`;
        return { pool: agent.pool, name: agent.name, subject: id, reason, since: heardAt };
      }),
    ],
    [
      ConcernKind.AGENT_UNFIT,
      unfit.map(({ id, pool, name, unfitReason, changedAt }) => {
        return { pool, name, subject: id, reason: unfitReason, since: changedAt };
      }),
    ],
    [ConcernKind.WORKSPACE_HELD, await findHeldWorkspaces(db, places)],
    [ConcernKind.PLAN_AWAITS_APPROVAL, await findPlansAwaitingApproval(db, places)],
    [ConcernKind.JOB_AWAITS_APPROVAL, await findJobsAwaitingApproval(db, pools)],
  ];
  return detailsByKind.flatMap(([kind, found]) =>
    found
      .sort((a, b) => Number(a.since) - Number(b.since))
      .slice(0, MAX_PER_KIND)
      .map(({ since, count = 1, ...rest }) =>
        create(ConcernSchema, { ...rest, kind, count, since: toTimestamp(since) }),
      ),
  );
}

/** Only the head of each queue is tested for being stuck, so a long queue that moves is never read. */
async function findStuckJobs(context: Context, pools: Pools): Promise<ConcernDetails[]> {
  const { db } = context;
  const selectAgents = (jobs: { pool: string }[]) =>
    selectAgentsWithStatus(db, [...new Set(jobs.map(({ pool }) => pool))]);
  const heads = (await selectQueueHeads(db)).filter(({ pool }) => pools?.includes(pool) ?? true);
  const agentsOfHeads = await selectAgents(heads);
  const stuck = heads.filter((head) => findLastingObstacle({ ...head, targetAgentName: null }, agentsOfHeads, context));
  const queues = await selectQueueSummaries(db, stuck, pools, MAX_PARKED_QUEUES);
  const agents = await selectAgents(queues);
  const byReason = new Map<string, ConcernDetails & { count: number }>();
  for (const job of queues) {
    const reason = findLastingObstacle(job, agents, context);
    if (!reason) continue;
    const { pool, id: subject, name, count } = job;
    const older = byReason.get(`${pool} ${reason}`);
    if (older) older.count += count;
    else
      byReason.set(`${pool} ${reason}`, { pool, subject, name, reason, count, since: job.queuedAt ?? job.createdAt });
  }
  return [...byReason.values()];
}

async function findJobConcerns(db: Queries, pools: Pools): Promise<[ConcernKind, ConcernDetails[]][]> {
  const describe = (groups: JobGroup[], explain: (group: JobGroup) => string) =>
    groups.map((group): ConcernDetails => {
      const { id, name, pool, count, since } = group;
      return { pool, subject: id, name, count, since, reason: explain(group) };
    });
  const unreleased = describe(await selectJobsAwaitingRelease(db, pools), ({ id, count }) =>
    explainRelease(count > 1 ? "--all" : id),
  );
  const stranded = describe(
    await selectJobsOnRemovedAgents(db, pools),
    ({ agentName }) => `agent ${agentName} was removed; unless it returns, its jobs are lost when their lease ends`,
  );
  const looping = describe(
    await selectCrashLoopingJobs(db, pools),
    ({ id }) => `its attempts keep ending early; see: muster job show ${id}`,
  );
  return [
    [ConcernKind.JOB_AWAITS_RELEASE, unreleased],
    [ConcernKind.JOB_ON_REMOVED_AGENT, stranded],
    [ConcernKind.JOB_CRASH_LOOP, looping],
  ];
}

async function findStalledSchedules(db: Queries, user: User, places: PlaceFilter): Promise<ConcernDetails[]> {
  return (await selectSchedules(db, user)).flatMap((schedule) => {
    const { name, nextTickAt, stalledSince, lastOutcome, lastReason } = schedule;
    const pool = listPlaces(schedule).find(places.includes)?.pool;
    const reason = explainDeadToken(schedule) || (stalledSince && `its last tick was ${lastOutcome}: ${lastReason}`);
    return pool && nextTickAt && reason ? { pool, subject: name, name, reason, since: stalledSince } : [];
  });
}

async function findFailingRepos(db: Queries, pools: Pools): Promise<ConcernDetails[]> {
  return (await selectFailingRepos(db, pools)).map(({ name, problem, failingSince, ...repo }) => {
    const pool = repo.pools.find((each) => pools?.includes(each) ?? true) ?? "";
    return { pool, subject: name, name, reason: problem, since: failingSince };
  });
}

async function findFailingWebhooks(db: Queries, user: User, pools: Pools): Promise<ConcernDetails[]> {
  const own = pools?.filter((pool) => hasRole(user, "admin", { pool })) ?? listWholePools(user, "admin");
  return (await selectFailingWebhooks(db, own, ownsServer(user))).map((webhook) => {
    const { id, name, pool, origin, lastError, since } = webhook;
    // The reason includes the ID, because two webhooks may share a name or a host.
    return { pool: pool ?? "", subject: id, name: name || origin, reason: `${lastError} (${id})`, since };
  });
}

function describeShortage(shortage: DiskShortage | undefined): ConcernDetails[] {
  return shortage
    ? [{ pool: "", subject: "", name: "The server", reason: shortage.message, since: shortage.since }]
    : [];
}

async function findFailingProviders(db: Queries, pools: Pools): Promise<ConcernDetails[]> {
  return (await selectMachinePools(db, pools)).flatMap((machinePool) => {
    const { pool } = machinePool;
    const failure = findProviderFailure(machinePool);
    return failure ? { pool, subject: pool, name: pool, reason: failure.message, since: failure.since } : [];
  });
}

async function findHeldWorkspaces(db: Queries, places: PlaceFilter): Promise<ConcernDetails[]> {
  const held = (await selectHeldWorkspaces(db, null)).filter((row) => places.includes(getWorkspacePlace(row)));
  return held.map((workspace) => {
    const { pool, name, lockedAt } = workspace;
    return { pool, subject: name, name, reason: explainLock(workspace) ?? "", since: lockedAt };
  });
}

async function findPlansAwaitingApproval(db: Queries, places: PlaceFilter): Promise<ConcernDetails[]> {
  return (await selectPlansAwaitingApproval(db, places, MAX_PER_KIND)).map((plan) => {
    const reason = `${formatPlanCounts(readSummaryOutline(plan.summary))}; planned by ${plan.submittedBy}`;
    return { pool: plan.pool, subject: plan.id, name: plan.workspace, reason, since: plan.endedAt };
  });
}

async function findJobsAwaitingApproval(db: Queries, pools: Pools): Promise<ConcernDetails[]> {
  return (await selectDueApprovals(db, pools, MAX_PER_KIND)).map(({ id, name, pool, submittedBy, dueAt }) => {
    return { pool, subject: id, name, reason: `submitted by ${submittedBy}`, since: dueAt };
  });
}
