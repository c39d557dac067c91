import { Engine } from "../proto/gen/muster/v1/job_pb.js";
import type { Plan, Workspace } from "../proto/gen/muster/v1/terraform_service_pb.js";

/** What is read of `show -json`. */
export interface ShownPlan {
  resource_changes?: ResourceChange[];
  output_changes?: Record<string, Change>;
  variables?: Record<string, { value?: unknown }>;
  configuration?: { root_module?: { variables?: Record<string, { sensitive?: boolean }> } };
}

interface ResourceChange {
  address: string;
  previous_address?: string;
  mode?: string;
  deposed?: string;
  change: Change;
}

export interface Change {
  actions?: string[];
  importing?: object;
  before?: unknown;
  after?: unknown;
  /** These three have the shape of their value, down to a `true` that stands for all below it. */
  before_sensitive?: unknown;
  after_sensitive?: unknown;
  after_unknown?: unknown;
  replace_paths?: (string | number)[][];
}

export function actionOf({
  address,
  previous_address: previous = address,
  change,
}: ResourceChange): string | undefined {
  const [first = "no-op", second] = change.actions ?? [];
  if (second) return "replace";
  if (first !== "no-op") return first;
  if (change.importing) return "import";
  return previous === address ? undefined : "move";
}

export function changesOf({ summary }: Plan): string {
  if (!summary) return "";
  const { add, change, destroy, hasChanges } = summary;
  if (!hasChanges) return "no changes";
  const rest = add + change + destroy === 0 ? "; only outputs or the state change" : "";
  return `${add} to add, ${change} to change, ${destroy} to destroy${rest}`;
}

export function engineOf({ settings }: Workspace): string {
  return `${engineName(settings?.engine?.engine)} ${settings?.engine?.version ?? ""}`.trim();
}

export function engineName(engine: Engine | undefined): string {
  return engine ? (Engine[engine]?.toLowerCase() ?? "unknown") : "any";
}
