import { findPatternProblem } from "../../../model/rights.js";
import { ROLES, type RoleName, toRole } from "../../../model/roles.js";
import { Choices, Field } from "../../components/form.js";
import { usePoolNames } from "../../components/pool-field.js";
import { ROLE_LABELS } from "../../components/rights.js";
import { FieldError } from "../../data/field-error.js";
import { readText } from "../../data/form-values.js";
import { hasRoleAnywhere, ownsServer } from "../../data/rights.js";
import { getCurrentUser } from "../../data/session.js";

/** A new token stays within the limits of the one that makes it, so these start as the user's own. */
export function ScopeFields({ roleHint }: { roleHint?: string }) {
  const { pools: ownPools = [], workspaces: ownWorkspaces = [] } = getCurrentUser() ?? {};
  const visiblePools = usePoolNames();
  const isLimited = ownPools.length > 0;
  const pools = isLimited ? ownPools : visiblePools;
  return (
    <>
      <Field
        label="Role"
        name="role"
        options={ROLES.filter(hasRoleAnywhere).map((role) => [role, ROLE_LABELS[role]])}
        hint={roleHint}
      />
      {pools.length > 0 && (
        <Choices
          legend="Only these pools"
          name="pool"
          options={pools.map((name) => [name, name])}
          initial={ownPools}
          hint={isLimited ? undefined : `With none chosen, it reaches ${ownsServer() ? "every pool" : "all of yours"}.`}
        />
      )}
      <Field
        label="Only these workspaces"
        name="workspaces"
        initial={ownWorkspaces.join(", ")}
        mono
        placeholder="No limit"
        hint="Names or patterns, as in network, staging-*. With any, it reaches nothing else, and runs no commands."
      />
    </>
  );
}

export function readScope(form: FormData) {
  const text = readText(form, "workspaces");
  const patterns = text.split(/[\s,]+/).filter(Boolean);
  // Text that is nothing but commas must not pass for no limit.
  const workspaces = text && patterns.length === 0 ? [text] : patterns;
  const problem = workspaces.map(findPatternProblem).find(Boolean);
  if (problem) throw new FieldError("workspaces", problem);
  return { role: toRole(readText(form, "role") as RoleName), pools: form.getAll("pool").map(String), workspaces };
}
