import { buffer } from "node:stream/consumers";
import { getErrorMessage } from "../../../model/errors.js";
import { LIMITS } from "../../../model/limits.js";
import { formatSize } from "../../../model/units.js";
import { loadCipher } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { readSealedFile } from "../terraform/sealed/files.js";
import { announcePlan } from "../terraform/store/announce-store.js";
import { selectFileSize } from "../terraform/store/file-store.js";
import { type PlanRow, selectPlan } from "../terraform/store/plan-store.js";
import type { PolicyCheck } from "../terraform/store/policy-store.js";
import { selectWorkspace } from "../terraform/store/workspace-store.js";
import { runConftest } from "./conftest/run.js";
import { hideFindings, redactFindings } from "./redaction.js";
import { type Report, sealReport } from "./results.js";
import { type PolicyRules, selectRules, storeCheckIfDue } from "./store.js";

type Judgement = Pick<PolicyCheck, "outcome"> & { report: Report };

const MAX_MESSAGES = 100;

/**
 * Checks a plan against a policy, and stores the verdict. A fault of the server's leaves the check due, and becomes the
 * verdict only at the last try.
 */
export async function checkPlan(
  context: Context,
  name: string,
  planId: string,
  { signal, isLastTry }: { signal: AbortSignal; isLastTry: boolean },
): Promise<void> {
  const { db, notifier, log } = context;
  const [policy, plan] = await Promise.all([selectRules(db, name), selectPlan(db, planId)]);
  if (!policy || !plan?.jsonFileId) return;
  if (plan.policyChecks.some(({ revision }) => revision === policy.revision)) return;
  const { outcome, report } = await judge(context, policy, plan, plan.jsonFileId, signal).catch((error) => {
    if (signal.aborted || !isLastTry) throw error;
    log.warn(`policy ${name} cannot check ${planId}: ${getErrorMessage(error)}`);
    return toError("the server could not run it on this plan; see the server's log");
  });
  const check = { policy: name, revision: policy.revision, advisory: policy.advisory, outcome };
  const sealed = sealReport(await loadCipher(context, db), planId, name, report);
  await db.transaction(async (tx) => {
    // Of two policies that finish together, the lock lets the second see that the plan is ready.
    await selectWorkspace(tx, plan.workspace, "lock");
    const isStored = await storeCheckIfDue(tx, planId, check, sealed);
    if (isStored && isAwaitedByWebhooks(plan, check)) announcePlan(tx, planId);
    tx.afterCommit(() => notifier.send(`job:${planId}`));
  });
}

async function judge(context: Context, policy: PolicyRules, plan: PlanRow, fileId: number, signal: AbortSignal) {
  if ((await selectFileSize(context.db, fileId)) > LIMITS.policyPlanBytes)
    return toError(`the plan's JSON is over ${formatSize(LIMITS.policyPlanBytes)}; split the workspace`);
  const json = await buffer(readSealedFile(context, fileId, 0));
  const { outcome, findings, cause } = await runConftest(policy.files, json, { signal, isStrict: true });
  const kept = findings.slice(0, MAX_MESSAGES);
  const listTexts = async (input: Buffer) =>
    (await runConftest(policy.files, input, { signal, isStrict: outcome === "error" })).findings.map(
      ({ text }) => text,
    );
  const redact = () =>
    redactFindings(context, plan, json, kept, listTexts).catch((error) => {
      signal.throwIfAborted();
      context.log.warn(`the messages of policy ${policy.name} on ${plan.id} are hidden: ${getErrorMessage(error)}`);
      return hideFindings(kept);
    });
  const messages = cause || kept.length === 0 ? kept : await redact();
  return { outcome, report: { messages, omittedMessages: findings.length - kept.length } };
}

function toError(text: string): Judgement {
  return { outcome: "error", report: { messages: [{ warning: false, text }], omittedMessages: 0 } };
}

/** `plan-ready` is held back until the mandatory policies have passed. `drift` is not, and none is sent twice. */
function isAwaitedByWebhooks(plan: PlanRow, { policy, advisory }: PolicyCheck): boolean {
  if (advisory || plan.schedule !== null || plan.applyId !== null) return false;
  const earlier = plan.policyChecks.find((check) => check.policy === policy);
  if (earlier) return !earlier.advisory && earlier.outcome !== "passed";
  return plan.policies.some(({ name, predatesPlan }) => name === policy && predatesPlan);
}
