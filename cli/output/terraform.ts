import {
  describeAbortedApply,
  describeAutoApply,
  describeEmptyPlan,
  describePlanChanges,
  describePlanOrigin,
  formatCaller,
  formatCommit,
  formatWorkspaceEngine,
  listDriftProblems,
  listDuePlanNotices,
  toEngineName,
} from "../../model/plans.js";
import { countResources, describeResources, formatResourceCount } from "../../model/resource-count.js";
import { DESTROYS_IMPORT, destroysImport, explainChange } from "../../model/review/explain.js";
import { printable, truncate } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import {
  type DeletedWorkspace,
  DeletedWorkspaceSchema,
  type Plan,
  PlanSchema,
  PlanStatus,
  type PlanSummary_Change,
  type StateVersion,
  StateVersionSchema,
  type Workspace,
  WorkspaceSchema,
} from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { note } from "../terminal/failure.js";
import { formatAgo, formatTimestamp } from "./cells.js";
import { tabulatePolicyResults } from "./policies.js";
import { type Cell, type Columns, formatTable, printLines, type ResourceView } from "./print.js";
import { formatInheritedVariables } from "./variable-sets.js";

const MAX_VALUE_LENGTH = 200;

const STATUSES: Record<PlanStatus, Cell> = {
  [PlanStatus.UNSPECIFIED]: "unknown",
  [PlanStatus.PLANNING]: { text: "planning", colour: "cyan" },
  [PlanStatus.FAILED]: { text: "failed", colour: "red" },
  [PlanStatus.READY]: { text: "changes pending", colour: "yellow" },
  [PlanStatus.CHECKING]: { text: "checking policies", colour: "cyan" },
  [PlanStatus.BLOCKED]: { text: "blocked by policy", colour: "red" },
  [PlanStatus.PROPOSED]: "pull request",
  [PlanStatus.STALE]: { text: "stale", colour: "dim" },
  [PlanStatus.DISCARDED]: { text: "discarded", colour: "dim" },
  [PlanStatus.APPLYING]: { text: "applying", colour: "cyan" },
  [PlanStatus.APPLIED]: { text: "applied", colour: "green" },
  [PlanStatus.APPLY_FAILED]: { text: "apply failed", colour: "red" },
  [PlanStatus.APPLY_CANCELED]: { text: "canceled", colour: "yellow" },
  [PlanStatus.CANCELED]: { text: "canceled", colour: "dim" },
};

export const PLAN: ResourceView<typeof PlanSchema> = {
  schema: PlanSchema,
  none: "there are no plans",
  columns: {
    PLAN: (plan) => plan.id,
    CREATED: (plan) => formatAgo(plan.createdAt),
    STATUS: planStatusCell,
    CHANGES: describePlanChanges,
    "PLANNED BY": (plan) => plan.plannedBy,
    "APPROVED BY": ({ approvedBy, abortedApply }) => abortedApply?.approvedBy ?? approvedBy,
    APPLY: ({ applyId, abortedApply }) => (abortedApply ? `${abortedApply.id} (never began)` : applyId),
  },
  fields: {
    ID: (plan) => plan.id,
    Workspace: (plan) => plan.workspace,
    Status: planStatusCell,
    Reason: (plan) => plan.reason,
    Mode: ({ destroy, refreshOnly, autoApply, options }) =>
      Object.entries({
        destroy,
        "refresh only": refreshOnly,
        "no refresh": options?.skipRefresh,
        "auto-approve": autoApply,
      })
        .flatMap(([mode, isOn]) => (isOn ? mode : []))
        .join(", "),
    Changes: describePlanChanges,
    "Failed checks": ({ summary }) =>
      summary?.failedChecks ? { text: String(summary.failedChecks), colour: "yellow" } : "",
    Schedule: (plan) => plan.schedule,
    After: ({ afterWorkspace, afterApplyId }) => afterApplyId && `apply ${afterApplyId} in workspace ${afterWorkspace}`,
    "Asked for by": ({ options }) => options && formatCaller(options),
    Folder: ({ options }) => options?.source?.folder || options?.directory,
    Repository: ({ revision }) =>
      revision && `${revision.repo}, ${revision.proposed ? "proposed for" : "on"} ${revision.branch}`,
    Commit: ({ options, revision }) =>
      revision ? `${revision.commit} ${revision.subject}` : options?.source && formatCommit(options.source),
    Author: ({ revision }) => revision?.author,
    "Pull request": ({ revision }) => revision?.pullRequest?.url,
    Targets: ({ options }) => options?.targets.join(", "),
    Replaces: ({ options }) => options?.replace.join(", "),
    Variables: ({ options }) =>
      Object.keys(options?.variables ?? {})
        .sort()
        .join(", "),
    "Variable files": ({ options }) => options?.varFiles.join(", "),
    "Unchecked paths": ({ options }) => options?.source?.uncheckedPaths.join(", "),
    Engine: ({ summary }) => summary && `${toEngineName(summary.engine)} ${summary.engineVersion}`,
    State: ({ summary, stateVersion }) =>
      summary && (summary.ownBackend ? "in its own backend" : stateVersion ? `version ${stateVersion}` : "none"),
    Planned: ({ createdAt, plannedBy }) => `${formatTimestamp(createdAt)} by ${plannedBy}`,
    "Approved by": (plan) => plan.approvedBy,
    "Policies overridden": ({ policyOverride }) =>
      policyOverride && { text: `by ${policyOverride.by}: ${policyOverride.reason}`, colour: "yellow" },
    Apply: ({ applyId, abortedApply }) => (abortedApply ? describeAbortedApply(abortedApply) : applyId),
  },
  sections: ({ summary, policies }) => ({
    Policies: tabulatePolicyResults(policies),
    Resources: listChanges(summary?.changes),
    Outputs: listChanges(summary?.outputs),
    "Deferred to a later plan": listChanges(summary?.deferred),
    "Changed outside Terraform": listChanges(summary?.drift),
  }),
};

export const PLAN_OF_ANY_WORKSPACE: ResourceView<typeof PlanSchema> = {
  ...PLAN,
  columns: {
    PLAN: (plan) => plan.id,
    WORKSPACE: (plan) => plan.workspace,
    CREATED: (plan) => formatAgo(plan.createdAt),
    STATUS: planStatusCell,
    CHANGES: describePlanChanges,
    "PLANNED BY": describePlanOrigin,
  },
};

const STATE_COLUMNS: Columns<StateVersion> = {
  VERSION: (state) => state.version,
  CREATED: (state) => formatAgo(state.createdAt),
  SERIAL: (state) => String(state.serial),
  RESOURCES: formatResourceCount,
  SIZE: (state) => formatSize(Number(state.size)),
  AUTHOR: (state) => state.author,
  APPLY: (state) => state.jobId,
  NOTE: recoveryCell,
};

export const STATE_VERSION: ResourceView<typeof StateVersionSchema> = {
  schema: StateVersionSchema,
  none: "Muster holds no state for this workspace",
  columns: STATE_COLUMNS,
  fields: STATE_COLUMNS,
};

export function buildWorkspaceView(url: string): ResourceView<typeof WorkspaceSchema> {
  return {
    schema: WorkspaceSchema,
    none: "there are no workspaces; make one with: muster tf workspace create NAME",
    columns: {
      NAME: (workspace) => workspace.name,
      POOL: ({ settings }) => settings?.pool,
      ENGINE: formatWorkspaceEngine,
      RESOURCES: ({ state }) => state && formatResourceCount(state),
      CHANGED: ({ state }) => state && formatAgo(state.createdAt),
      STATUS: lockCell,
    },
    fields: {
      Name: (workspace) => workspace.name,
      Pool: ({ settings }) => settings?.pool,
      Engine: formatWorkspaceEngine,
      "Named workspace": ({ settings }) => settings?.engine?.tfWorkspace,
      Tags: ({ settings }) => settings?.tags.join(", "),
      Runs: ({ settings }) => (settings?.stateOnly ? "on users' machines; it only stores state" : ""),
      Repository: ({ settings }) => settings?.repo && `${settings.repo.name}, branch ${settings.repo.branch}`,
      Watches: ({ settings }) => settings?.repo?.watch.join(" "),
      "Working directory": ({ settings }) => settings?.workingDirectory,
      "HCL variables": ({ settings }) => settings?.engine?.hclVariables.join(", "),
      Approval: ({ settings }) => (settings?.requireApproval ? "by someone else than whoever planned" : ""),
      Status: lockCell,
      Reason: ({ lock }) => lock?.reason,
      Lock: ({ lock }) => lock?.id,
      "Auto-apply": (workspace) => describeAutoApply(workspace).toLowerCase(),
      After: ({ settings }) => settings?.after.join(", "),
      Before: ({ dependents }) => dependents.join(", "),
      Due: (workspace) => listDuePlanNotices(workspace).join(". "),
      "Drift schedule": ({ settings, driftSchedule }) => driftSchedule && `${driftSchedule}, at ${settings?.drift}`,
      Drift: (workspace) => listDriftProblems(workspace).join(". "),
      State: ({ state }) =>
        state
          ? `version ${state.version}, serial ${state.serial}, ${describeResources(countResources(state))}`
          : "none",
      "Shared with": ({ settings }) => settings?.shareStateWith.join(", "),
      "HTTP backend": ({ name }) => buildStateUrl(url, name),
      Created: ({ createdAt }) => formatTimestamp(createdAt),
    },
    sections: (workspace) => ({
      Variables: formatPairs(workspace.settings?.engine?.variables),
      Environment: formatPairs(workspace.settings?.env),
      Secrets: formatTable(
        { VARIABLE: (use) => use.variable, SECRET: (use) => use.name, AS: (use) => (use.asFile ? "file" : "value") },
        workspace.settings?.secrets ?? [],
      ),
      Identities: formatPairs(workspace.settings?.identities, "AUDIENCE"),
      "Backend settings": formatPairs(workspace.settings?.engine?.backendConfig),
      "From variable sets": formatInheritedVariables(workspace),
    }),
  };
}

const DELETED_COLUMNS: Columns<DeletedWorkspace> = {
  NAME: (workspace) => workspace.name,
  ID: (workspace) => workspace.id,
  POOL: ({ pool }) => pool || "(deleted)",
  RESOURCES: ({ state }) => state && formatResourceCount(state),
  DELETED: ({ deletedAt }) => formatAgo(deletedAt),
  BY: (workspace) => workspace.deletedBy,
  "KEPT UNTIL": ({ expiresAt }) => formatTimestamp(expiresAt),
};

export const DELETED_WORKSPACE: ResourceView<typeof DeletedWorkspaceSchema> = {
  schema: DeletedWorkspaceSchema,
  none: "there is no workspace to undelete",
  columns: DELETED_COLUMNS,
  fields: DELETED_COLUMNS,
};

export function buildStateUrl(url: string, workspace: string): string {
  return `${url}/terraform/state/${workspace}`;
}

export function printHistory(plans: Plan[], states: StateVersion[], current: StateVersion | undefined): void {
  const NOTE = (state: StateVersion) => (state.version === current?.version ? "current" : recoveryCell(state));
  const sections = Object.entries({
    Plans: formatTable(PLAN.columns, plans),
    State: formatTable({ ...STATE_COLUMNS, NOTE }, states),
  })
    .filter(([, lines]) => lines.length > 1)
    .flatMap(([title, lines]) => ["", title, ...lines.map((line) => `  ${line}`)]);
  if (sections.length === 0) note("this workspace has no plans and no state yet");
  printLines(sections.slice(1));
}

/** Writes the exact bytes to a file or a pipe. For a terminal, it escapes control characters. */
export function printRaw(content: Buffer | string): void {
  process.stdout.write(process.stdout.isTTY ? content.toString().replace(/[^\n\t]+/g, printable) : content);
}

function planStatusCell(plan: Plan): Cell {
  if (plan.status !== PlanStatus.READY || plan.summary?.hasChanges) return STATUSES[plan.status];
  const text = describeEmptyPlan(plan);
  return text === "in sync" ? { text, colour: "green" } : text;
}

function listChanges(changes: PlanSummary_Change[] = []): string[] {
  const explain = (change: PlanSummary_Change): Cell => {
    const text = explainChange(change).join("; ");
    return destroysImport(change) ? { text: `${text}; ${DESTROYS_IMPORT}`, colour: "red" } : text;
  };
  const columns: Columns<PlanSummary_Change> = { ACTION: ({ action }) => action, ADDRESS: ({ address }) => address };
  return formatTable(changes.some(explain) ? { ...columns, NOTE: explain } : columns, changes);
}

function recoveryCell({ recoveryReason }: StateVersion): Cell {
  return recoveryReason && { text: `kept for recovery: ${recoveryReason}`, colour: "red" };
}

function lockCell({ lock, behindBranch }: Workspace): Cell {
  if (!lock && behindBranch) return { text: "behind its branch", colour: "yellow" };
  if (!lock) return { text: "free", colour: "green" };
  return lock.held ? { text: "held", colour: "red" } : { text: "locked", colour: "yellow" };
}

function formatPairs(values: Record<string, string> = {}, heading = "VALUE"): string[] {
  const rows = Object.entries(values).sort(([a], [b]) => (a < b ? -1 : 1));
  return formatTable({ NAME: ([name]) => name, [heading]: ([, value]) => truncate(value, MAX_VALUE_LENGTH) }, rows);
}
