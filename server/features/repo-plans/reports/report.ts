// Keeps commit statuses and comments in step with plans. Each is derived from how the plans are now, so a pass that is
// lost or repeated does no harm.
import { isRetryable } from "../../../../model/refusal.js";
import { shortenCommit } from "../../../../model/repos.js";
import { isFinal } from "../../../../model/states.js";
import { createCipherSource } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { cancelJobs } from "../../../core/submit/cancel.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { readPolicyResults } from "../../policies/results.js";
import { actAsRepo } from "../../repos/common/access.js";
import { refreshComment, setStatus } from "../../repos/reports/outbox.js";
import { type Head, toPullRef } from "../../repos/store/head-store.js";
import { getPlanStatus } from "../../terraform/describe/plan.js";
import { listPolicyResults } from "../../terraform/describe/policies.js";
import { openSummary, readSummaryOutline } from "../../terraform/sealed/messages.js";
import { type PlanRow, selectPlans } from "../../terraform/store/plan-store.js";
import { type Position, selectRefusals } from "../store/link-store.js";
import {
  selectDueReports,
  selectMergePlanIds,
  selectPlanIdsAt,
  selectPullsAt,
  storeReport,
} from "../store/report-store.js";
import { type Entry, renderPlans } from "./comment.js";
import { judgePlan, judgeRefusal, summarize, type Verdict, type WorkspaceVerdict } from "./verdict.js";

const PLANS_PER_PASS = 500;
const NEXT_LOOK_MS = { server: 0, person: 3000 };

export async function reportPlans(context: Context): Promise<void> {
  const { db } = context;
  const due = new Map((await selectDueReports(db, PLANS_PER_PASS)).map((row) => [row.id, row]));
  if (due.size === 0) return;
  const plans = await selectPlans(db, [...due.keys()]);
  const unchanged: { plan: PlanRow; verdict: Verdict }[] = [];
  for (const plan of plans) {
    const { reported, isReplaced } = due.get(plan.id) ?? {};
    if (plan.superseded && !isFinal(plan.state)) await cancelSuperseded(context, plan);
    const verdict = judgeRow(plan);
    if (isReplaced || formatVerdict(verdict) === reported) unchanged.push({ plan, verdict });
    else await db.transaction((tx) => reportChange(tx, plan, verdict));
  }
  await db.transaction(async (tx) => {
    for (const { plan, verdict } of unchanged.sort((a, b) => (a.plan.id < b.plan.id ? -1 : 1)))
      recordReport(tx, plan, verdict);
  });
}

export function setWorkspaceStatus(
  tx: Transaction,
  at: Position,
  isProposed: boolean,
  workspace: string,
  verdict: Verdict,
  path: string,
): void {
  const context = `muster/${isProposed ? "plan" : "apply"}/${workspace}`;
  setStatus(tx, at.repoId, at.commit, { context, state: verdict.state, description: verdict.description, path });
}

export async function reportPull(tx: Transaction, at: Position): Promise<void> {
  await sumUpPulls(tx, at, [{ ...at, isHeard: true }]);
  refreshComment(tx, at.repoId, at.ref);
}

/**
 * Sets the status that a branch's protection can require. It is the commit's, so it covers every pull request that
 * proposes that commit, or `otherwise` if none does any longer.
 */
export async function sumUpPulls(
  tx: Transaction,
  { repoId, commit }: Position,
  otherwise: (Position & { isHeard: boolean })[] = [],
) {
  const open = await selectPullsAt(tx, repoId, commit);
  const pulls = open.length > 0 ? open : otherwise;
  if (pulls.length === 0) return;
  const verdicts: WorkspaceVerdict[] = [];
  for (const pull of pulls) {
    const { plans, refusals } = await readPull(tx, pull);
    for (const plan of plans) verdicts.push({ ...judgeRow(plan), workspace: plan.workspace, path: `plans/${plan.id}` });
    for (const { workspace, problem } of refusals)
      verdicts.push({ ...judgeRefusal(problem), workspace, path: `workspaces/${workspace}` });
  }
  const isComplete = pulls.every(({ isHeard }) => isHeard);
  setStatus(tx, repoId, commit, { context: "muster/plan", ...summarize(verdicts, isComplete) });
}

/** Once a pull request's merge has plans, they take the place of its own. */
export async function renderSection(context: Context, head: Head, maxLength: number): Promise<string> {
  const merged = await selectPlans(context.db, await selectMergePlanIds(context.db, head));
  const mergeCommit = merged[0]?.revision?.commit;
  const { plans, refusals } = mergeCommit ? { plans: merged, refusals: [] } : await readPull(context.db, head);
  const { publicUrl } = context.settings;
  const getCipher = createCipherSource(context, context.db, "retry");
  const entries = refusals.map(
    ({ workspace, problem }): Entry => ({ workspace, verdict: judgeRefusal(problem), changes: [], policies: [] }),
  );
  for (const plan of plans) {
    const { id, workspace, state, summary } = plan;
    entries.push({
      workspace,
      verdict: judgeRow(plan),
      url: publicUrl && `${publicUrl}/plans/${id}`,
      changes: state === "succeeded" && summary ? (await openSummary(getCipher, id, summary)).changes : [],
      policies: await readPolicyResults(context, plan),
    });
  }
  const subject = mergeCommit ? `the merge, ${shortenCommit(mergeCommit)}` : shortenCommit(head.commit);
  return renderPlans(subject, entries, maxLength);
}

async function readPull(db: Queries, at: Position) {
  const [ids, refusals] = await Promise.all([selectPlanIdsAt(db, at), selectRefusals(db, at)]);
  const plans = (await selectPlans(db, ids)).filter(
    (plan) => !refusals.some(({ workspace }) => workspace === plan.workspace),
  );
  return { plans, refusals };
}

async function reportChange(tx: Transaction, plan: PlanRow, verdict: Verdict): Promise<void> {
  const { id, workspace, repoId, ref, revision, proposed } = plan;
  const at = { repoId: repoId ?? "", ref: ref ?? "", commit: revision?.commit ?? "", branch: revision?.branch ?? "" };
  recordReport(tx, plan, verdict);
  setWorkspaceStatus(tx, at, proposed, workspace, verdict, `plans/${id}`);
  if (proposed) await reportPull(tx, at);
  else if (revision?.pullRequest?.number) refreshComment(tx, at.repoId, toPullRef(revision.pullRequest.number));
}

function recordReport(tx: Transaction, plan: PlanRow, verdict: Verdict): void {
  storeReport(tx, plan, formatVerdict(verdict), verdict.awaits && NEXT_LOOK_MS[verdict.awaits]);
}

/** If the repository may no longer act there, the plan runs to its end, and is stale all the same. */
async function cancelSuperseded(context: Context, { id, repoId, pool, workspace }: PlanRow): Promise<void> {
  try {
    await cancelJobs(context, await actAsRepo(context.db, repoId ?? "", "operator", { pool, workspace }), [id], false);
  } catch (error) {
    if (isRetryable(error)) throw error;
  }
}

function judgeRow(row: PlanRow): Verdict {
  return judgePlan({
    status: getPlanStatus(row).status,
    obstacle: row.staleness ?? row.autoApplyRefusal,
    summary: row.summary ? readSummaryOutline(row.summary) : undefined,
    policies: listPolicyResults(row),
    isSuperseded: row.superseded,
    isHeld: row.heldFor !== null,
    isOverridden: row.policyOverride !== null,
  });
}

function formatVerdict({ state, description }: Verdict): string {
  return `${state}: ${description}`;
}
