import { describeReach, type Right } from "../../model/rights.js";
import type { RoleName } from "../../model/roles.js";

export const ROLE_LABELS: Record<RoleName, string> = {
  viewer: "Viewer: reads",
  planner: "Planner: also makes Terraform plans",
  operator: "Operator: also runs jobs and applies plans",
  admin: "Admin: also manages pools, tokens and secrets",
};

export function describeRight(right: Right): string {
  return `${right.role} on ${describeReach(right)}`;
}

export function RightList({ rights }: { rights: Right[] }) {
  if (rights.length === 0) return <span class="muted">Nothing</span>;
  return (
    <ul>
      {[...new Set(rights.map(describeRight))].map((text) => (
        <li key={text}>{text}</li>
      ))}
    </ul>
  );
}
