import { actionOf, type ShownPlan } from "../../../model/plans.js";
import { truncate } from "../../../model/text.js";

const MOST_CHANGES = 2000;
const LONGEST_ADDRESS = 2000;

export function summarize({ resource_changes: resources = [], output_changes: outputs = {} }: ShownPlan) {
  const managed = resources.filter(({ mode }) => mode === "managed");
  const count = (action: string) => managed.filter(({ change }) => change.actions?.includes(action)).length;
  const changes = managed.flatMap((resource) => {
    const action = actionOf(resource);
    return action ? [{ address: truncate(resource.address, LONGEST_ADDRESS), action }] : [];
  });
  // A data source that is read only during the apply counts too, as it does for -detailed-exitcode.
  const all = [...resources.map(({ change }) => change), ...Object.values(outputs)];
  return {
    add: count("create"),
    change: count("update"),
    destroy: count("delete"),
    hasChanges: changes.length > 0 || all.some(({ actions }) => actions?.some((action) => action !== "no-op")),
    changes: changes.slice(0, MOST_CHANGES),
  };
}
