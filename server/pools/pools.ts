import { create } from "@bufbuild/protobuf";
import { refusal } from "../../model/refusal.js";
import { CHOOSING, type Choosing, isExpanding, strategyName, strategyOf } from "../../model/strategies.js";
import { quoted } from "../../model/text.js";
import { counted } from "../../model/units.js";
import type { Strategy } from "../../proto/gen/muster/v1/job_pb.js";
import {
  type CreatePoolRequest,
  type Pool,
  PoolSchema,
  type UpdatePoolRequest,
} from "../../proto/gen/muster/v1/pool_service_pb.js";
import { requireReach, type User } from "../access/callers.js";
import { revokePoolTokens } from "../access/store.js";
import { audit } from "../audit/audit.js";
import type { Context } from "../context.js";
import type { Queries } from "../db/database.js";
import { timestampOf } from "../db/timestamps.js";
import { countSchedulesIn } from "../schedules/store.js";
import {
  changePool,
  countWorkspacesIn,
  deletePoolRow,
  insertPoolIfNew,
  lockPool,
  type PoolRow,
  selectPools,
  sharePools,
} from "./store.js";

export const DEFAULT_POOL = "default";

export async function createPool({ db }: Context, user: User, request: CreatePoolRequest): Promise<Pool> {
  const { name } = request;
  requireReach(user, name);
  const strategy = defaultStrategy(request.strategy) ?? "balance";
  return db.transaction(async (tx) => {
    if (!(await insertPoolIfNew(tx, { ...request, strategy })))
      throw refusal("already_exists", `pool ${name} already exists`);
    audit(tx, user, { action: "pool.create", subject: name, pool: name, detail: `strategy ${strategy}` });
    return getPool(tx, user, name);
  });
}

export async function listPools(db: Queries, user: User): Promise<Pool[]> {
  return (await selectPools(db, user.token.pools)).map(describePool);
}

export async function getPool(db: Queries, user: User, name: string): Promise<Pool> {
  requireReach(user, name);
  const [row] = await selectPools(db, [name]);
  if (!row) throw noSuchPool(name);
  return describePool(row);
}

export async function updatePool({ db }: Context, user: User, request: UpdatePoolRequest): Promise<Pool> {
  const { name, description, strategy } = request;
  requireReach(user, name);
  const chosen = defaultStrategy(strategy);
  const changes = [chosen && `strategy ${chosen}`, description !== undefined && `description ${quoted(description)}`];
  return db.transaction(async (tx) => {
    await changePool(tx, name, description, chosen);
    audit(tx, user, { action: "pool.set", subject: name, pool: name, detail: changes.filter(Boolean).join(", ") });
    return getPool(tx, user, name);
  });
}

export function deletePool({ db }: Context, user: User, name: string): Promise<void> {
  return db.transaction(async (tx) => {
    await lockPool(tx, name);
    const { jobsBlocked, jobsQueued, jobsActive, agentsOnline } = await getPool(tx, user, name);
    if (name === DEFAULT_POOL) throw refusal("wrong_state", "pool default always exists, and cannot be deleted");
    const live = jobsBlocked + jobsQueued + jobsActive;
    if (live > 0) {
      const jobs = counted(live, "live job");
      throw refusal("wrong_state", `pool ${name} has ${jobs}; wait, or run: muster job cancel --pool ${name}`);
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
    await revokePoolTokens(tx, name);
    await deletePoolRow(tx, name);
    audit(tx, user, { action: "pool.delete", subject: name, pool: name });
  });
}

/** Checks that the pools exist and that the user reaches them. In a transaction, they stay until it ends. */
export async function holdPools(db: Queries, user: User, names: string[]): Promise<void> {
  const wanted = [...new Set(names)];
  for (const name of wanted) requireReach(user, name);
  const found = new Set(await sharePools(db, wanted));
  const missing = wanted.find((name) => !found.has(name));
  if (missing !== undefined) throw noSuchPool(missing);
}

/** The pools that a list is to cover: the one asked for, or all that the user reaches, where null is every pool. */
export async function poolsToList(db: Queries, user: User, asked: string): Promise<string[] | null> {
  if (!asked) return user.token.pools;
  await holdPools(db, user, [asked]);
  return [asked];
}

function defaultStrategy(strategy: Strategy): Choosing | undefined {
  const name = strategyName(strategy);
  if (isExpanding(name))
    throw refusal("invalid", `a pool's strategy is one of ${CHOOSING.join(", ")}, and not ${name}`);
  return name;
}

function noSuchPool(name: string): Error {
  return refusal("not_found", `there is no pool ${quoted(name)}; see "muster pool list", or "muster pool create"`);
}

function describePool(row: PoolRow): Pool {
  return create(PoolSchema, { ...row, strategy: strategyOf(row.strategy), createdAt: timestampOf(row.createdAt) });
}
