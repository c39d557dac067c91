import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import {
  isPerAgentStrategy,
  PLACEMENT_STRATEGIES,
  type PlacementStrategy,
  toStrategy,
  toStrategyName,
} from "../../../model/strategies.js";
import { quoted } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import type { Strategy } from "../../../proto/gen/muster/v1/job_pb.js";
import {
  type CreatePoolRequest,
  type Pool,
  PoolSchema,
  type UpdatePoolRequest,
} from "../../../proto/gen/muster/v1/pool_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { listWholePools, ownsServer, requireAccess } from "../../base/access/rights.js";
import { revokePoolTokens } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import { DEFAULT_POOL, noSuchPool, requirePools } from "../../base/pools/access.js";
import { countWorkspacesIn, deletePoolRow, insertPoolIfNew, lockPool, updatePoolRow } from "../../base/pools/store.js";
import type { Context } from "../../core/state/context.js";
import { only, type Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { configureMachines } from "../machines/configure.js";
import { selectMachinePools } from "../machines/pool-store.js";
import { redactSpec } from "../machines/spec.js";
import { countMachines, describeScaling } from "../machines/status.js";
import { countSchedulesIn } from "../schedules/store.js";
import { describePoolDependents } from "./pool-dependents.js";
import { type PoolRow, selectPools } from "./pool-summary-store.js";

export async function createPool(context: Context, user: User, request: CreatePoolRequest): Promise<Pool> {
  const { name, machineSpec } = request;
  requireAccess(user, { pool: name });
  const strategy = toPoolStrategy(request.strategy) ?? "balance";
  return context.db.transaction(async (tx) => {
    const isNew = await insertPoolIfNew(tx, { ...request, strategy });
    if (!isNew) throw refusal("already_exists", `pool ${name} already exists`);
    const machines = machineSpec ? `, ${await configureMachines(context, tx, user, name, machineSpec)}` : "";
    const limits = describeLimits(request.maxPerUser || undefined, request.maxPriority || undefined);
    const detail = [`strategy ${strategy}`, ...limits].join(", ") + machines;
    audit(tx, user, { action: "pool.create", subject: name, pool: name, detail });
    return getPool(tx, user, name);
  });
}

export async function listPools(db: Queries, user: User): Promise<Pool[]> {
  return describePools(db, user, await selectPools(db, listWholePools(user)));
}

export async function getPool(db: Queries, user: User, name: string): Promise<Pool> {
  requireAccess(user, { pool: name });
  const [row] = await selectPools(db, [name]);
  if (!row) throw noSuchPool(name);
  return only(await describePools(db, user, [row]));
}

export async function updatePool(context: Context, user: User, request: UpdatePoolRequest): Promise<Pool> {
  const { name, description, strategy, maxPerUser, maxPriority, machineSpec, removeMachines } = request;
  requireAccess(user, { pool: name });
  if (machineSpec && removeMachines)
    throw refusal(
      "invalid",
      "a pool cannot both get machines and lose them; ask for one of the two",
      "remove_machines",
    );
  const chosen = toPoolStrategy(strategy);
  return context.db.transaction(async (tx) => {
    await requirePools(tx, user, [name]);
    await updatePoolRow(tx, name, { description, strategy: chosen, maxPerUser, maxPriority });
    if (maxPerUser !== undefined) tx.afterCommit(() => context.notifier.send("schedule"));
    const changes = [chosen && `strategy ${chosen}`, description !== undefined && `description ${quoted(description)}`];
    changes.push(...describeLimits(maxPerUser, maxPriority));
    if (machineSpec || removeMachines) changes.push(await configureMachines(context, tx, user, name, machineSpec));
    const detail = changes.filter(Boolean).join(", ");
    audit(tx, user, { action: "pool.set", subject: name, pool: name, detail });
    return getPool(tx, user, name);
  });
}

export function deletePool(context: Context, user: User, name: string, force: boolean): Promise<void> {
  return context.db.transaction(async (tx) => {
    await lockPool(tx, name);
    const { jobsBlocked, jobsQueued, jobsActive, agentsOnline } = await getPool(tx, user, name);
    if (name === DEFAULT_POOL) throw refusal("wrong_state", "pool default always exists, and cannot be deleted");
    const live = jobsBlocked + jobsQueued + jobsActive;
    if (live > 0) {
      const jobs = counted(live, "live job");
      throw refusal(
        "wrong_state",
        `pool ${name} has ${jobs}; wait, or run: muster job cancel --all-users --pool ${name}`,
      );
    }
    const [machinePool] = await selectMachinePools(tx, [name]);
    // Machines that are already being deleted do not block this, since the scaler finishes deleting them without their
    // pool.
    const machines = machinePool ? countMachines(machinePool, (state) => state !== "deleting") : 0;
    if (machines > 0) {
      const remedy = machinePool?.spec ? `run: muster pool set ${name} --no-machines` : "wait until they have drained";
      throw refusal("wrong_state", `pool ${name} has ${counted(machines, "machine")}; ${remedy}`);
    }
    if (agentsOnline > 0) {
      throw refusal(
        "wrong_state",
        `pool ${name} has ${counted(agentsOnline, "agent")} online; stop or drain each first`,
      );
    }
    const schedules = await countSchedulesIn(tx, name);
    if (schedules > 0) {
      throw refusal(
        "wrong_state",
        `pool ${name} has ${counted(schedules, "schedule")}; delete each first, with: muster schedule delete`,
      );
    }
    const workspaces = await countWorkspacesIn(tx, name);
    if (workspaces > 0) {
      throw refusal("wrong_state", `pool ${name} has ${counted(workspaces, "workspace")}; move or delete each first`);
    }
    const dependents = await describePoolDependents(tx, name);
    if (dependents && !force)
      throw refusal("wrong_state", `pool ${name} has ${dependents}, which would go with it`, "force");
    if (machinePool) await configureMachines(context, tx, user, name, undefined);
    await revokePoolTokens(tx, name);
    await deletePoolRow(tx, name);
    audit(tx, user, { action: "pool.delete", subject: name, pool: name, detail: dependents && `with ${dependents}` });
  });
}

function describeLimits(maxPerUser?: number, maxPriority?: number): string[] {
  return [
    ...(maxPerUser === undefined ? [] : [`max per user ${maxPerUser || "unlimited"}`]),
    ...(maxPriority === undefined ? [] : [`max priority ${maxPriority}`]),
  ];
}

function toPoolStrategy(strategy: Strategy): PlacementStrategy | undefined {
  const name = toStrategyName(strategy);
  if (isPerAgentStrategy(name))
    throw refusal("invalid", `a pool's strategy is one of ${PLACEMENT_STRATEGIES.join(", ")}, and not ${name}`);
  return name;
}

async function describePools(db: Queries, user: User, rows: PoolRow[]): Promise<Pool[]> {
  const machinePools = await selectMachinePools(
    db,
    rows.map(({ name }) => name),
  );
  return rows.map((row) => {
    const machinePool = machinePools.find(({ pool }) => pool === row.name);
    const spec = machinePool?.spec;
    return create(PoolSchema, {
      ...row,
      strategy: toStrategy(row.strategy),
      createdAt: toTimestamp(row.createdAt),
      machineSpec: spec && (ownsServer(user) ? spec : redactSpec(spec)),
      scaling: machinePool && describeScaling(machinePool),
    });
  });
}
