import type { CallOptions } from "@connectrpc/connect";
import { Check, Trash2 } from "lucide-preact";
import { changesOf, engineName } from "../../../model/plans.js";
import { refusalOf } from "../../../model/refusal.js";
import { printable } from "../../../model/text.js";
import { type Plan, PlanStatus } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Action } from "../../components/action.js";
import { Facts } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRole } from "../../data/session.js";
import { Output } from "../job/job.js";
import { Changes } from "./changes.js";
import { ChangeCounts, lookOfPlan, PlanBadge } from "./status.js";

export function PlanPage({ id }: { id: string }) {
  const { data, error } = useLive(
    async (call) => {
      const { plan } = await client.terraform.getPlan({ id }, call);
      return plan && { plan, job: await jobIfKept(plan.applyId || plan.id, call) };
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
  const { plan, job } = data;
  const { summary, workspace } = plan;
  const mayManage = hasRole(plan.own ? "planner" : "operator");
  const log = job && (
    <>
      <h2>{plan.applyId ? "Log of the apply" : "Log of the plan"}</h2>
      <Output key={job.id} job={job} />
    </>
  );
  return (
    <Page
      title={`${plan.destroy ? "Destroy plan" : "Plan"} for ${workspace}`}
      trail={[...trail, [workspace, `workspaces/${workspace}`]]}
      badge={<PlanBadge plan={plan} />}
      about={<code>{plan.id}</code>}
      actions={mayManage && <PlanActions plan={plan} />}
    >
      {plan.reason && <Notice tone={lookOfPlan(plan).tone}>{printable(plan.reason)}</Notice>}
      {awaitsApply(plan) && plan.needsOtherApprover && (
        <Notice tone="quiet">This workspace requires approval. Send this page's link to another operator.</Notice>
      )}
      <Card>
        <Facts
          across
          facts={{
            Changes: summary && <ChangeCounts summary={summary} />,
            Engine: summary && `${engineName(summary.engine)} ${summary.engineVersion}`,
            Planned: <Time at={plan.createdAt} />,
            By: plan.plannedBy,
            "Approved by": plan.approvedBy,
            Logs: (
              <span class="row">
                <a href={`jobs/${plan.id}`}>Plan</a> {plan.applyId && <a href={`jobs/${plan.applyId}`}>Apply</a>}
              </span>
            ),
          }}
        />
      </Card>
      {(plan.applyId || !summary) && log}
      {summary && <Changes plan={plan} summary={summary} mayRead={mayManage} />}
    </Page>
  );
}

function PlanActions({ plan }: { plan: Plan }) {
  const { id, workspace, status, summary } = plan;
  if (status !== PlanStatus.READY && status !== PlanStatus.STALE) return null;
  return (
    <>
      <Action
        label="Discard"
        icon={Trash2}
        asks={{
          title: "Discard this plan?",
          body: <p>It can then never be applied, and its files are deleted. Nothing changes in {workspace}.</p>,
          verb: "Discard the plan",
          isDangerous: true,
          run: () => client.terraform.discardPlan({ id }),
        }}
      />
      {awaitsApply(plan) && !plan.needsOtherApprover && hasRole("operator") && (
        <Action
          label="Apply"
          icon={Check}
          primary
          asks={{
            title: `Apply this plan to ${workspace}?`,
            body: (
              <p>
                <strong>{changesOf(plan)}.</strong> Exactly this plan is applied, and you are recorded as its approver.
              </p>
            ),
            verb: "Apply the plan",
            isDangerous: Boolean(summary?.destroy),
            // No idempotency key: a plan is applied only once anyway, and a key would answer with a canceled apply.
            run: () =>
              client.jobs.submitJobs({
                jobs: [{ kind: { case: "terraform", value: { planId: id } } }],
              }),
          }}
        />
      )}
    </>
  );
}

function awaitsApply({ status, summary }: Plan): boolean {
  return status === PlanStatus.READY && Boolean(summary?.hasChanges);
}

/** A plan's record can outlive the job of its apply. */
async function jobIfKept(id: string, call: CallOptions) {
  try {
    return (await client.jobs.getJob({ id }, call)).job;
  } catch (error) {
    if (refusalOf(error) === "not_found") return undefined;
    throw error;
  }
}
