import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import {
  EngineSettingsSchema,
  type Group,
  GroupSchema,
  type JobSpec,
  type Terraform,
  Terraform_PlanOptionsSchema,
} from "../../../../proto/gen/muster/v1/job_pb.js";
import { PlanStatus } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole, requireRole } from "../../../base/access/rights.js";
import { getTrust, minTrust } from "../../../base/access/trust.js";
import { audit } from "../../../base/audit/audit.js";
import { mayUseDigests } from "../../../base/blobs/inputs.js";
import type { Context } from "../../../core/state/context.js";
import type { Admitted, SubmittedJob } from "../../../core/state/kinds.js";
import { findSpec } from "../../../core/state/specs.js";
import type { Transaction } from "../../../platform/db/database.js";
import { explainLock } from "../describe/lock.js";
import { getPlanStatus, isOwnPlan, needsOtherApprover } from "../describe/plan.js";
import { openPlanSettings } from "../extensions/inheritance.js";
import { readSettingsOutline, readSummaryOutline } from "../sealed/messages.js";
import { areWorkspaceInputs } from "../store/input-store.js";
import { claimPlanIfUnused, insertPlan, selectPlan } from "../store/plan-store.js";
import { APPLY_GROUP_PREFIX, closeQueueIfBusy, PLAN_GROUP_PREFIX } from "../store/queue-store.js";
import { storePlanOrigin } from "../store/revision-store.js";
import { getWorkspacePlace, lowerWorkspaceTrust, type WorkspaceRow } from "../store/workspace-store.js";
import { checkPlanOptions } from "../workspaces/rules.js";
import { findWorkspace } from "../workspaces/workspaces.js";
import { findLastApplied } from "./drift.js";
import { findEngineHistory } from "./engine-history.js";
import { lockPlan } from "./plans.js";
import { hasMandatoryPolicy, recordOverride, requireOverride } from "./policy-gate.js";
import { findRetriedOrigin } from "./retried-origin.js";

// After one SIGINT the engine finishes its current operations and saves its state. A harsher signal can leave a created
// resource out of the state.
const STOP_SIGNAL = "SIGINT";
const DEFAULT_GRACE_MS = 10 * 60_000;

/** Checks a submitted plan, and completes its spec with its workspace's pool and settings. */
export async function admitPlan(
  context: Context,
  tx: Transaction,
  user: User,
  { id, spec, retriedId, isTemplate }: SubmittedJob,
  requested: Terraform,
): Promise<Admitted> {
  if (requested.options) checkPlanOptions(requested.options);
  if (requested.overridePolicy || requested.verifyPlan)
    throw refusal("invalid", "only an apply can override a policy, or verify its plan");
  const retried = retriedId ? await selectPlan(tx, retriedId) : undefined;
  const schedule = user.schedule ?? retried?.schedule ?? null;
  if (spec.inputs.length === 0 && !schedule && !isTemplate)
    throw refusal("invalid", "a plan needs its configuration, as an input");
  const workspace = await findWorkspace(tx, user, requested.workspace, "lock");
  // A schedule's stored spec may name the pool that its workspace has since left, so a drift plan's pool is not
  // checked.
  requireUsableWorkspace(workspace, schedule ? "" : spec.pool);
  if (readSettingsOutline(workspace.settings).stateOnly) throw stateOnlyError(workspace);
  if (requested.autoApply && (schedule || isTemplate)) throw refusal("invalid", "a schedule's plans are never applied");
  const submitted = { inputs: spec.inputs, options: requested.options ?? create(Terraform_PlanOptionsSchema) };
  const { inputs, options } = schedule ? await findLastApplied(context, tx, workspace, submitted) : submitted;
  const place = getWorkspacePlace(workspace);
  const isOperator = hasRole(user, "operator", place);
  const mayUseInputs =
    (await mayUseDigests(tx, user, workspace.pool, inputs)) ||
    (isOperator && (await areWorkspaceInputs(tx, workspace, inputs)));
  if (!mayUseInputs)
    throw refusal("forbidden", "only a pool's operator can name an input that it has not uploaded itself");
  const settings = await openPlanSettings(context, tx, workspace);
  const { env, secrets, identities, requireApproval } = settings;
  const engine = { ...(settings.engine ?? create(EngineSettingsSchema)) };
  if (options.cloudHostname) engine.tfWorkspace ||= workspace.name;
  const autoApply = requested.autoApply && !retriedId;
  if (autoApply && !requireApproval) requireRole(user, "operator", place, "applying a plan");
  const origin = await findRetriedOrigin(tx, retried);
  const history = await findEngineHistory(tx, workspace);
  const kind = { case: "terraform", value: { ...requested, autoApply, options, engine, ...history } } as const;
  const conflict = findBackendConflict(workspace, kind.value);
  if (conflict) throw refusal("wrong_state", conflict);
  // A plan that its submitter can get no apply for must not hold up those of others.
  const forApply = (requested.forApply || autoApply) && (requireApproval || isOperator);
  // A job in a group is fenced by default, for which a plan has no need.
  const turn = forApply && { group: toGroup(PLAN_GROUP_PREFIX, workspace), fence: spec.fence ?? false };
  return {
    spec: {
      ...spec,
      ...chooseStopSettings(spec),
      ...turn,
      kind,
      pool: workspace.pool,
      env,
      secrets,
      identities,
      inputs,
    },
    trustLimit: retried?.proposed ? "planner" : workspace.trust,
    async onStored() {
      await insertPlan(tx, workspace, {
        id,
        tokenId: user.token.id,
        destroy: options.destroy,
        targeted: options.targets.length > 0,
        refreshOnly: options.refreshOnly,
        forApply,
        autoApply,
        isAutoApplyDue: autoApply && !requireApproval,
        schedule,
        secretNames: secrets.map(({ name }) => name),
      });
      if (origin) storePlanOrigin(tx, id, origin);
      if (forApply) closeQueueIfBusy(tx, id);
    },
  };
}

/** Checks that a plan can be applied, and builds the apply's spec from the plan's, so that it runs as it was planned. */
export async function admitApply(
  context: Context,
  tx: Transaction,
  user: User,
  { id, spec }: SubmittedJob,
  requested: Terraform,
): Promise<Admitted> {
  if (spec.retries !== 0 || spec.fence) throw refusal("invalid", "an apply is never retried or fenced");
  if (requested.options || requested.autoApply || spec.inputs.length > 0)
    throw refusal("invalid", "an apply takes its options and inputs from its plan");
  const { plan, workspace } = await lockPlan(tx, user, requested.planId);
  requireRole(user, "operator", getWorkspacePlace(workspace), "applying a plan");
  if ((requested.workspace || workspace.name) !== workspace.name)
    throw refusal(
      "invalid",
      `plan ${plan.id} is for workspace ${workspace.name}, and not ${quoted(requested.workspace)}`,
    );
  const { status, reason } = getPlanStatus(plan);
  const cannotApply = (why: string) => refusal("wrong_state", `plan ${plan.id} cannot be applied: ${why}`);
  if (status === PlanStatus.PROPOSED) throw cannotApply(reason);
  if (status === PlanStatus.PLANNING || status === PlanStatus.CHECKING) throw cannotApply(reason);
  const override = status === PlanStatus.BLOCKED ? requireOverride(user, plan, reason, requested) : undefined;
  if ((status !== PlanStatus.READY && !override) || !plan.summary) throw cannotApply(`${reason}; plan again`);
  requireUsableWorkspace(workspace, spec.pool);
  if (needsOtherApprover(user, plan)) {
    const cause = isOwnPlan(user, plan) ? "is your own" : "comes from you, or from whoever created your token";
    const remedy = `someone else must run: muster tf apply --plan ${plan.id}`;
    throw refusal("forbidden", `workspace ${workspace.name} requires approval, and the plan ${cause}; ${remedy}`);
  }

  // A pool's operator vouches for a planner's plan by applying it, and it is then applied with an operator's trust.
  const planTrust = plan.trust === "planner" ? "operator" : plan.trust;
  const planned = await findSpec(context, tx, plan.id);
  const { options, engine: settings = create(EngineSettingsSchema) } = requireTerraformSpec(planned);
  const { engine, engineVersion: version } = readSummaryOutline(plan.summary);
  const value = {
    ...requested,
    workspace: workspace.name,
    planId: plan.id,
    options,
    engine: { ...settings, engine, version },
    overridePolicy: override?.reason ?? "",
    verifyPlan: hasMandatoryPolicy(plan),
  };
  const { pool, env, secrets, identities, inputs, resources } = planned;
  return {
    spec: {
      ...spec,
      ...chooseStopSettings(spec),
      pool,
      env,
      secrets,
      identities,
      inputs,
      kind: { case: "terraform", value },
      // A saved plan records its providers' checksums for one OS and architecture, so the apply must run on the same.
      require: { ...planned.require, ...spec.require, ...plan.platform },
      resources: { ...resources, ...spec.resources },
      group: toGroup(APPLY_GROUP_PREFIX, workspace),
      // A job in a group is fenced by default, but killing an apply does more harm than letting it finish.
      fence: false,
    },
    trustLimit: minTrust(planTrust, workspace.trust),
    async onStored() {
      lowerWorkspaceTrust(tx, workspace.name, getTrust(user, workspace.pool) === "planner" ? "planner" : planTrust);
      const isClaimed = await claimPlanIfUnused(tx, plan.id, id, user.name);
      if (!isClaimed) throw cannotApply("it has an apply already");
      recordOverride(tx, user, plan, override);
      closeQueueIfBusy(tx, plan.id);
      const detail = `in workspace ${workspace.name}, as job ${id}`;
      audit(tx, user, { action: "plan.apply", subject: plan.id, pool: workspace.pool, detail });
    },
  };
}

export function requireTerraformSpec({ kind }: JobSpec): Terraform {
  if (kind.case !== "terraform") throw new Error("the job is neither a plan nor an apply");
  return kind.value;
}

/**
 * Explains why a configuration with its own backend cannot be planned in a workspace whose state Muster stores: both
 * states would claim the same resources, and the plan would ignore Muster's.
 */
export function findBackendConflict({ name, stateVersion }: WorkspaceRow, { options }: Terraform): string | undefined {
  if (!options?.ownBackend || stateVersion === 0) return undefined;
  const remedy = `remove the block, or move the state out with "muster tf state pull" and use a new workspace`;
  return `the configuration has a backend, and Muster holds the state of ${name}; ${remedy}`;
}

function toGroup(prefix: string, { name }: WorkspaceRow): Group {
  return create(GroupSchema, { name: prefix + name, limit: 1 });
}

function stateOnlyError({ name }: WorkspaceRow): Error {
  const remedy = `run the engine yourself, or: muster tf workspace set ${name} --no-state-only`;
  return refusal("wrong_state", `workspace ${name} only stores state; ${remedy}`);
}

function chooseStopSettings({ stopSignal, grace }: JobSpec): Pick<JobSpec, "stopSignal" | "grace"> {
  if (stopSignal && stopSignal !== STOP_SIGNAL) {
    const why = `the engine is stopped with ${STOP_SIGNAL}, on which it saves its state`;
    throw refusal("invalid", `a plan or an apply cannot set --stop-signal to ${stopSignal}: ${why}`, "stop_signal");
  }
  return { stopSignal: STOP_SIGNAL, grace: grace ?? durationFromMs(DEFAULT_GRACE_MS) };
}

function requireUsableWorkspace(workspace: WorkspaceRow, pool: string): void {
  if (pool && pool !== workspace.pool)
    throw refusal("invalid", `workspace ${workspace.name} is in pool ${workspace.pool}, and not ${quoted(pool)}`);
  if (workspace.heldBecause) throw refusal("wrong_state", explainLock(workspace) ?? "");
}
