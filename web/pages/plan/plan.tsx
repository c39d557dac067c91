import type { CallOptions } from "@connectrpc/connect";
import { describeAbortedApply, describePlanKind, toEngineName } from "../../../model/plans.js";
import { refusalOf } from "../../../model/refusal.js";
import { printable } from "../../../model/text.js";
import { Facts } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { RevisionFacts } from "../../components/revision.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRole } from "../../data/rights.js";
import { Output } from "../job/job.js";
import { awaitsApply, isPartial, PARTIAL_PLAN_NOTICE, PlanActions } from "./apply.js";
import { Changes } from "./changes.js";
import { Origin } from "./origin.js";
import { PolicyResults } from "./policies.js";
import { ChangeCounts, getPlanStyle, PlanBadge } from "./status.js";
import { Warnings } from "./warnings.js";

export function PlanPage({ id }: { id: string }) {
  const { data, error } = useLive(
    async (call) => {
      const { plan } = await client.terraform.getPlan({ id }, call);
      if (!plan) return undefined;
      const [job, { workspace }] = await Promise.all([
        findJob(plan.applyId || plan.id, call),
        client.terraform.getWorkspace({ name: plan.workspace }, call),
      ]);
      return {
        plan,
        job,
        pool: workspace?.settings?.pool ?? "",
        lock: awaitsApply(plan) ? workspace?.lock : undefined,
      };
    },
    [id],
  );
  const trail: [string, string][] = [["Workspaces", "workspaces"]];
  if (!data)
    return (
      <Page title="Plan" trail={trail}>
        <Pending error={error} />
      </Page>
    );
  const { plan, job, pool, lock } = data;
  const { summary, workspace } = plan;
  const mayManage = hasRole(plan.own ? "planner" : "operator", { pool, workspace });
  const mayApply = !lock && hasRole("operator", { pool, workspace });
  const log = job && (
    <>
      <h2>{plan.applyId ? "Log of the apply" : "Log of the plan"}</h2>
      <Output key={job.id} job={job} />
    </>
  );
  return (
    <Page
      title={`${describePlanKind(plan)} for ${workspace}`}
      trail={[...trail, [workspace, `workspaces/${workspace}`]]}
      badge={<PlanBadge plan={plan} />}
      about={<code>{plan.id}</code>}
      actions={mayManage && <PlanActions plan={plan} mayApply={mayApply} mayOverride={hasRole("admin", { pool })} />}
    >
      {plan.reason && <Notice tone={getPlanStyle(plan).tone}>{printable(plan.reason)}</Notice>}
      {plan.abortedApply && (
        <Notice tone="warn">
          {printable(describeAbortedApply(plan.abortedApply))}{" "}
          <a href={`jobs/${plan.abortedApply.id}`}>See the apply</a>
        </Notice>
      )}
      {lock && (
        <Notice tone={lock.held ? "bad" : "warn"}>
          This plan cannot be applied now, because {printable(lock.reason)}
        </Notice>
      )}
      {isPartial(plan) && <Notice tone="warn">{PARTIAL_PLAN_NOTICE}</Notice>}
      {awaitsApply(plan) && plan.needsOtherApprover && (
        <Notice tone="quiet">This workspace requires approval. Send this page's link to another operator.</Notice>
      )}
      <Card>
        {summary?.hasChanges && <ChangeCounts summary={summary} inWords />}
        <Facts
          across
          facts={{
            Engine: summary && `${toEngineName(summary.engine)} ${summary.engineVersion}`,
            Planned: <Time at={plan.createdAt} />,
            By: plan.plannedBy,
            Schedule: plan.schedule && <a href={`schedules/${plan.schedule}`}>{plan.schedule}</a>,
            After: plan.afterApplyId && <a href={`plans/${plan.afterApplyId}`}>{plan.afterWorkspace}</a>,
            "Approved by": plan.approvedBy,
            Logs: (
              <span class="row">
                <a href={`jobs/${plan.id}`}>Plan</a> {plan.applyId && <a href={`jobs/${plan.applyId}`}>Apply</a>}
              </span>
            ),
          }}
        />
        {plan.revision && <RevisionFacts revision={plan.revision} pool={pool} />}
        {plan.options && <Origin options={plan.options} hasRevision={Boolean(plan.revision)} />}
      </Card>
      <PolicyResults plan={plan} />
      {(plan.applyId || !summary) && log}
      {summary && <Warnings planId={plan.id} />}
      {summary && <Changes plan={plan} summary={summary} mayRead={mayManage} />}
    </Page>
  );
}

/** Returns undefined if the job has expired, since a plan's record can outlive the job of its apply. */
async function findJob(id: string, call: CallOptions) {
  try {
    return (await client.jobs.getJob({ id }, call)).job;
  } catch (error) {
    if (refusalOf(error) === "not_found") return undefined;
    throw error;
  }
}
