// A workspace's `after` setting is stored as a run trigger for each workspace that it names. Only the workspace that is
// planned has anything done to it, so its operator may name any other that they can see.

import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { Workspace_DuePlanSchema } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { canSee } from "../../base/access/rights.js";
import { lockToken } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import type { Transaction } from "../../platform/db/database.js";
import { chooseScheduleTokenId } from "../schedules/owner.js";
import type { WorkspaceExtension } from "../terraform/extensions/extension.js";
import { readSettingsOutline } from "../terraform/sealed/messages.js";
import { getWorkspacePlace, selectWorkspace } from "../terraform/store/workspace-store.js";
import { findCycle } from "./graph.js";
import { canSeeUpstream, toOwner } from "./owner.js";
import * as store from "./store.js";

const FIELD = "settings.after";

export const runTriggerExtension: WorkspaceExtension = {
  async onSaved(_context, tx, user, { row, before, after: settings }) {
    const { name, pool } = row;
    if (before?.autoApply && !settings.autoApply) store.cancelAutoApplies(tx, name);
    const upstreams = settings.after;
    if (upstreams.length === 0 && !before?.after.length) return;
    if (upstreams.length > 0 && settings.stateOnly)
      throw refusal("invalid", "a workspace that only stores state has no plans for another to set off", FIELD);
    store.deleteTriggersExcept(tx, name, upstreams);
    const tokenId = chooseScheduleTokenId(user);
    const kept = (await store.selectTriggersAround(tx, [name])).filter(({ workspace }) => workspace === name);
    for (const trigger of kept) {
      const owner = toOwner(await lockToken(tx, trigger.tokenId, "share"), trigger, row);
      if (owner || !canSeeUpstream(user, trigger)) continue;
      store.storeTriggerToken(tx, trigger, tokenId);
      const detail = `took over after ${trigger.upstream}, whose owner can no longer plan`;
      audit(tx, user, { action: "workspace.set", subject: name, pool, detail });
    }
    const added = upstreams.filter((upstream) => !kept.some((trigger) => trigger.upstream === upstream));
    for (const upstream of added) {
      await checkUpstream(tx, user, name, upstream);
      store.insertTrigger(tx, name, upstream, tokenId);
    }
    if (added.length > 0) await refuseCycle(tx, user, name);
  },

  async describe(db, user, workspaces) {
    const byName = new Map(workspaces.map((workspace) => [workspace.name, workspace]));
    for (const trigger of await store.selectTriggersAround(db, [...byName.keys()])) {
      const { workspace, pool, upstream, reason } = trigger;
      if (canSee(user, { pool, workspace })) byName.get(upstream)?.dependents.push(workspace);
      byName.get(workspace)?.settings?.after.push(upstream);
      const due = create(Workspace_DuePlanSchema, { upstream, reason, refused: trigger.retryAt !== null });
      if (trigger.isDue) byName.get(workspace)?.duePlans.push(due);
    }
  },
};

async function checkUpstream(tx: Transaction, user: User, name: string, upstream: string): Promise<void> {
  if (upstream === name) throw refusal("invalid", `workspace ${name} cannot come after itself`, FIELD);
  const row = await selectWorkspace(tx, upstream);
  if (!row || !canSee(user, getWorkspacePlace(row))) {
    const problem = `there is no workspace ${quoted(upstream)} for ${name} to come after`;
    throw refusal("invalid", `${problem}; see: muster tf workspace list`, FIELD);
  }
  if (readSettingsOutline(row.settings).stateOnly)
    throw refusal("invalid", `workspace ${upstream} only stores state, so it has no applies to come after`, FIELD);
}

async function refuseCycle(tx: Transaction, user: User, name: string): Promise<void> {
  const triggers = await store.selectTriggers(tx);
  const cycle = findCycle(triggers, name);
  if (!cycle) return;
  const visible = new Set(triggers.filter((trigger) => canSeeUpstream(user, trigger)).map(({ upstream }) => upstream));
  const path = cycle.map((workspace) => (visible.has(workspace) ? workspace : "another workspace")).join(" after ");
  throw refusal("invalid", `that would make a cycle: ${path}; remove a link first, with --unset-after`, FIELD);
}
