import { create } from "@bufbuild/protobuf";
import { toMachineState } from "../../../model/machines.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { type Machine, MachineSchema } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { requireFound } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { resolvePoolFilter } from "../../base/pools/access.js";
import type { Context } from "../../core/state/context.js";
import { only, type Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { isLeaving } from "./decision/creation-plan.js";
import type { MachineIntent } from "./decision/snapshot.js";
import { selectMachinePools, selectTemplates } from "./pool-store.js";
import { isOutdated } from "./status.js";
import { lockMachines, type MachineRow, selectMachines, storeIntent } from "./store.js";

export async function listMachines({ db }: Context, user: User, pool: string): Promise<Machine[]> {
  return describeMachines(db, await selectMachines(db, await resolvePoolFilter(db, user, pool)));
}

/** Only records the request. The scaling loop carries it out. */
export function requestMachineAction(
  { db, notifier }: Context,
  user: User,
  id: string,
  intent: MachineIntent,
): Promise<Machine> {
  return db.transaction(async (tx) => {
    await lockMachines(tx, [id]);
    const [found] = await selectMachines(tx, null, [id]);
    const notFound = () => refusal("not_found", `there is no machine ${quoted(id)}; see: muster machine list`);
    const machine = requireFound(user, found, ({ pool }) => ({ pool }), notFound);
    const { state, pool } = machine;
    if (isLeaving(machine))
      throw refusal("wrong_state", `machine ${id} is on its way out already; see: muster machine list`);
    if (intent === "reboot" && machine.intent === "replace")
      throw refusal("wrong_state", `machine ${id} is being replaced, and needs no reboot`);
    if (intent === "reboot" && state !== "ready" && machine.intent !== "reboot")
      throw refusal("wrong_state", `machine ${id} is still ${state}; wait until it is ready, or replace it`);
    await storeIntent(tx, id, intent);
    audit(tx, user, { action: `machine.${intent}`, subject: id, pool });
    tx.afterCommit(() => notifier.send("machines"));
    return only(await describeMachines(tx, [{ ...machine, intent }]));
  });
}

async function describeMachines(db: Queries, rows: MachineRow[]): Promise<Machine[]> {
  const machines: Machine[] = [];
  for (const machinePool of await selectMachinePools(db, [...new Set(rows.map(({ pool }) => pool))])) {
    const templates = await selectTemplates(db, machinePool.pool);
    for (const row of rows.filter(({ pool }) => pool === machinePool.pool)) {
      const { id, pool, zone, failure, agent } = row;
      const outdated = isOutdated(row, machinePool);
      machines.push(
        create(MachineSchema, {
          id,
          pool,
          zone,
          failure,
          outdated,
          provider: templates.find(({ digest }) => digest === row.templateDigest)?.spec.provider.case,
          state: toMachineState(row.state),
          reason: explainMachineState(row, outdated),
          agentId: agent?.id,
          jobs: agent?.jobs,
          createdAt: toTimestamp(row.createdAt),
          changedAt: toTimestamp(row.changedAt),
        }),
      );
    }
  }
  return machines;
}

function explainMachineState({ state, cause, intent, agent, listing }: MachineRow, outdated: boolean): string {
  const isReady = state === "ready";
  const notes = [
    cause,
    isReady && intent && `a ${intent === "reboot" ? "reboot" : "replacement"} was asked for`,
    isReady && !intent && outdated && "it will be replaced, since the spec has changed",
    isReady && agent && !agent.isOpen && `its agent ${agent.paused ? "is paused" : "takes no work"}`,
    state === "draining" && agent?.jobs && `waiting for ${counted(agent.jobs, "job")}`,
    state === "booting" &&
      (agent?.isBack && agent.unfitReason ? `its agent is unfit: ${agent.unfitReason}` : listing?.detail),
  ];
  return notes.filter(Boolean).join("; ");
}
