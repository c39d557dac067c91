// What policies ask of plans and workspaces. The feature `policies` supplies the two SQL functions that this reads.
import { as, json } from "../../../platform/db/columns.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { type Sql, sql } from "../../../platform/db/sql.js";

/** A policy that covers a plan's workspace now. */
export interface CoveringPolicy {
  name: string;
  advisory: boolean;
  revision: string;
  /** It was set before the plan's job ended. */
  predatesPlan: boolean | null;
}

export interface PolicyCheck {
  policy: string;
  advisory: boolean;
  revision: string;
  outcome: "passed" | "failed" | "error";
}

export interface PolicyOverride {
  by: string;
  reason: string;
  /** The revisions that it lets the plan past. A policy that is set later is not among them. */
  revisions: string[];
}

/** The columns for the plan `p`, with its job `j` and its workspace `w`. */
export const POLICY_FACTS = sql`
  (
    select coalesce(json_agg(json_build_object(
      'name', name, 'advisory', advisory, 'revision', revision, 'predatesPlan', updated_at <= j.ended_at
    ) order by name), '[]') from list_policies(w.name, w.pool)
  ) ${as("policies", json<CoveringPolicy[]>())},
  (select coalesce(json_agg(c), '[]') from list_policy_checks(p.id) c) ${as("policy_checks", json<PolicyCheck[]>())},
  p.policy_override ${as("policy_override", json<PolicyOverride | null>())}`;

/** Conditions on the plan `p` and its workspace `w`. Both hold if no mandatory policy covers it. */
export const IS_CHECKED = hasAllChecks(sql`true`);
export const PASSES_POLICIES = hasAllChecks(sql`c.outcome = 'passed'`);

function hasAllChecks(condition: Sql): Sql {
  return sql`not exists (
    select from list_policies(w.name, w.pool) policy where not policy.advisory
      and not exists (select from list_policy_checks(p.id) c where c.revision = policy.revision and ${condition})
  )`;
}

export async function selectMandatoryPolicies(db: Queries, workspace: string, pool: string): Promise<string[]> {
  const rows = await db.rows(sql`
    select name ${as("name", "text")} from list_policies(${workspace}, ${pool}) where not advisory order by name`);
  return rows.map(({ name }) => name);
}

export function storePolicyOverride(tx: Transaction, planId: string, override: PolicyOverride | undefined): void {
  tx.write(sql`update plans set policy_override = ${override ? JSON.stringify(override) : null} where id = ${planId}`);
}
