import { formatCaller, formatCommit } from "../../../model/plans.js";
import { printable } from "../../../model/text.js";
import type { Terraform_PlanOptions } from "../../../proto/gen/muster/v1/job_pb.js";
import { Facts } from "../../components/facts.js";

/** Shows what the plan was made from: its folder, commit, targets and variables. A revision shows its own commit. */
export function Origin({ options, hasRevision }: { options: Terraform_PlanOptions; hasRevision: boolean }) {
  const { source, directory, targets, replace, variables, varFiles } = options;
  const commit = !hasRevision && source && formatCommit(source);
  const facts = {
    "Asked for by": formatCaller(options),
    Folder: renderNames([source?.folder || directory]),
    Commit: commit && (
      <span class={source.dirty ? "toned" : undefined} data-tone="warn" title={source.commit}>
        {commit}
      </span>
    ),
    Targets: renderNames(targets),
    Replaces: renderNames(replace),
    Variables: renderNames(Object.keys(variables).sort()),
    "Variable files": renderNames(varFiles),
    "Unchecked paths": renderNames(source?.uncheckedPaths ?? []),
  };
  return Object.values(facts).some(Boolean) ? <Facts facts={facts} /> : null;
}

function renderNames(names: string[]) {
  const text = names.map(printable).join(", ");
  return text && <code>{text}</code>;
}
