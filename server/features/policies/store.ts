import { as, columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { type Row, sql } from "../../platform/db/sql.js";
import type { PolicyCheck } from "../terraform/store/policy-store.js";
import { STALENESS } from "../terraform/store/staleness-store.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    policies: { files: Record<string, string> };
  }
}

const POLICY = sql`
  ${columns("policies", "name, pool, workspaces, advisory, updated_by, updated_at")},
  array(select jsonb_object_keys(files) order by 1) ${as("paths", "text[]")}`;
export type PolicyRow = Row<typeof POLICY>;

const RULES = columns("policies", "name, advisory, revision, files");
export type PolicyRules = Row<typeof RULES>;

export function selectPolicies(db: Queries): Promise<PolicyRow[]> {
  return db.rows(sql`select ${POLICY} from policies order by name`);
}

export function lockPolicy(tx: Transaction, name: string): Promise<PolicyRow | undefined> {
  return tx.first(sql`select ${POLICY} from policies where name = ${name} for update`);
}

export function selectRules(db: Queries, name: string): Promise<PolicyRules | undefined> {
  return db.first(sql`select ${RULES} from policies where name = ${name}`);
}

/** Returns undefined if the policy exists and `replaces` is false. */
export function storePolicy(
  tx: Transaction,
  policy: PolicyRules & Pick<PolicyRow, "pool" | "workspaces" | "updatedBy">,
  replaces: boolean,
): Promise<PolicyRow | undefined> {
  const { name, pool, workspaces, advisory, files, revision, updatedBy } = policy;
  // The time decides which plans the policy checks, so setting it again as it is, as CI may, must not move that.
  const isSame = sql`(policies.revision, policies.pool, policies.workspaces)
    is not distinct from (excluded.revision, excluded.pool, excluded.workspaces)`;
  return tx.first(sql`
    insert into policies (name, pool, workspaces, advisory, files, revision, updated_by)
    values (${name}, ${pool}, ${workspaces}, ${advisory}, ${JSON.stringify(files)}, ${revision}, ${updatedBy})
    on conflict (name) do update set pool = excluded.pool, workspaces = excluded.workspaces,
      advisory = excluded.advisory, files = excluded.files, revision = excluded.revision,
      updated_by = case when ${isSame} then policies.updated_by else excluded.updated_by end,
      updated_at = case when ${isSame} then policies.updated_at else now() end
    where ${replaces}::boolean
    returning ${POLICY}`);
}

export function deletePolicyRow(tx: Transaction, name: string): void {
  tx.write(sql`delete from policies where name = ${name}`);
}

export async function countCoveredWorkspaces(db: Queries, name: string): Promise<number> {
  const { count } = await db.one(sql`
    select count(*) ${as("count", "bigint")} from workspaces w, list_policies(w.name, w.pool) policy
    where policy.name = ${name}`);
  return count;
}

/** Has the statuses of pull requests worked out again, in the workspaces that the policy covers at this point. */
export function reportPullRequestsAgain(tx: Transaction, name: string): void {
  tx.write(sql`
    update plans set report_at = now() where id = any(array(
      select p.id from workspaces w, list_policies(w.name, w.pool) policy, plans p
      where policy.name = ${name} and p.workspace = w.name and p.proposed and not p.superseded
      order by p.id for no key update of p
    ))`);
}

/** Lets the policy try again on the plans where it could not run. */
export function forgetErrors(tx: Transaction, name: string): void {
  tx.write(sql`
    delete from policy_checks c using plans p
    where c.policy = ${name} and c.outcome = 'error' and p.id = c.plan_id and p.apply_id is null`);
}

/**
 * Selects for each policy the next plan that it has yet to check. That is any plan made since the policy was set, and
 * an earlier one that can still be applied or is a pull request's latest. `listPolicyResults` reports just these as
 * pending. Those that hold up an apply come first, then new plans in their order, and then earlier ones from the newest.
 */
export function selectDueChecks(db: Queries, skippedPlans: string[] = []) {
  const isNew = sql`policy.updated_at <= j.ended_at`;
  const holdsUpApply = sql`p.for_apply and p.has_changes and p.apply_id is null`;
  return db.rows(sql`
    select distinct on (policy.name) policy.name ${as("policy", "text")}, ${columns("plans p", "id")},
      (not policy.advisory and ${holdsUpApply}) ${as("is_urgent", "boolean")}
    from workspaces w, list_policies(w.name, w.pool) policy,
      lateral (
        select ${columns("plans").untyped()} from plans
        where workspace = w.name and json_file_id is not null and not exists (
          select from policy_checks c where c.plan_id = plans.id and c.policy = policy.name and c.revision = policy.revision
        ) offset 0
      ) p,
      lateral (select pool, state, ended_at from jobs where id = p.id offset 0) j
    where exists (select from policies) and j.state = 'succeeded' and p.id <> all(${skippedPlans}) and case
      when ${isNew} then true
      when p.proposed then not p.superseded
      when p.apply_id is null and p.state_version = w.state_version then ${STALENESS} is null
    end
    order by policy.name, ${holdsUpApply} desc, ${isNew} desc, case when ${isNew} then p.seq else -p.seq end`);
}

/** Returns false if the policy has changed meanwhile, or another replica's verdict has come first. */
export async function storeCheckIfDue(tx: Transaction, planId: string, check: PolicyCheck, messages: Buffer) {
  const rows = await tx.rows(sql`
    insert into policy_checks (plan_id, policy, revision, advisory, outcome, messages)
    select ${planId}, name, revision, advisory, ${check.outcome}, ${messages} from policies
    where name = ${check.policy} and revision = ${check.revision}
    on conflict (plan_id, policy) do update set revision = excluded.revision, advisory = excluded.advisory,
      outcome = excluded.outcome, messages = excluded.messages
    where policy_checks.revision <> excluded.revision
    returning 1`);
  return rows.length > 0;
}

export function selectMessages(db: Queries, planId: string) {
  return db.rows(sql`
    select ${columns("policy_checks", "policy, messages")} from policy_checks where plan_id = ${planId}`);
}
