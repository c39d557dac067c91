import type { ComponentChildren } from "preact";
import { LIMITS } from "../../model/limits.js";
import { describeReach, includesRole } from "../../model/rights.js";
import { ROLES, type RoleName, toRole } from "../../model/roles.js";
import { printable } from "../../model/text.js";
import type { Role } from "../../proto/gen/muster/v1/token_service_pb.js";
import { Facts } from "../components/facts.js";
import { Field, Form } from "../components/form.js";
import { Notice } from "../components/notice.js";
import { readText } from "../data/form-values.js";
import type { SignedInUser } from "../data/session.js";
import { useTask } from "../data/task.js";

interface ConsentProps {
  user: SignedInUser;
  /** What is known of the program that asks. */
  facts?: Record<string, ComponentChildren>;
  allow(role: Role): Promise<unknown>;
  deny(): Promise<unknown>;
}

const ROLE_LABELS: Record<RoleName, string> = {
  viewer: "Viewer: reads, but no state",
  planner: "Planner: also plans",
  operator: "Operator: also applies, and edits state",
  admin: "Admin: also manages Muster",
};

/** Shows what a login would get, and takes the user's answer. */
export function ConsentForm({ user, facts, allow, deny }: ConsentProps) {
  const denying = useTask();
  const rights = new Set(user.rights.map((right) => `${right.role} of ${describeReach(right)}`));
  return (
    <Form
      verb="Allow"
      submit={(form) => allow(toRole(readText(form, "role") as RoleName))}
      back={
        <button type="button" class="button" onClick={() => denying.start(deny)}>
          Deny
        </button>
      }
    >
      <Facts
        facts={{
          ...facts,
          You: printable(user.name),
          "Your rights": [...rights].join(", ") || "None yet",
          Lasts: user.membership
            ? `${LIMITS.loginDays} days`
            : `${LIMITS.loginDays} days, or until your own token ends`,
        }}
      />
      <Field label="Its role" name="role" initial={user.role} options={listRoleOptions(user)} />
      {denying.error && (
        <Notice tone="bad" isAlert>
          {denying.error}
        </Notice>
      )}
    </Form>
  );
}

/** A person's login follows their teams' grants, so its role is only a limit, and the highest one is no limit at all. */
function listRoleOptions({ role: own, rights, membership }: SignedInUser): [RoleName, string][] {
  const lower = ROLES.filter((role) => role !== own && rights.some((right) => includesRole(right.role, role)));
  const ownLabel = membership && own === "admin" ? "Whatever your teams give you" : ROLE_LABELS[own];
  return [...lower.map((role): [RoleName, string] => [role, ROLE_LABELS[role]]), [own, ownLabel]];
}
