import { describeResources } from "../../../model/resource-count.js";
import { printable, truncate } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { type Columns, formatTable, printLines } from "../../output/print.js";
import { note } from "../../terminal/failure.js";
import type { MergedSettings } from "./settings.js";
import { toEnvironmentName } from "./source-variables.js";
import type { StateStanding } from "./state.js";
import type { ImportedSet } from "./variable-sets.js";

export interface ImportedWorkspace extends Omit<MergedSettings, "settings"> {
  name: string;
  isNew: boolean;
  /** The variable sets that it has here too. The values of its other sets have become its own. */
  sets: ImportedSet[];
  /** Whether it is locked at the source. */
  isLocked: boolean;
  /** The source's state, and how Muster's stood to it before the import. */
  state?: { standing: StateStanding; serial: number; resources: number | null };
  /** The workspaces that may read its state at the source, and not here. */
  unsharedWith: string[];
}

interface Scope {
  organization: string;
  pool: string;
  product: string;
}

type Row = { name: string; text: string };

export function printImported({ name, isNew, isLocked, state, added, sets }: ImportedWorkspace): void {
  const variables = isNew
    ? `created with ${counted(added.length, "variable")}`
    : added.length > 0 && `added ${added.map(({ key }) => key).join(", ")}`;
  const shared = sets.length > 0 && `uses variable set ${sets.map((set) => set.name).join(", ")}`;
  const parts = [variables, shared, describeState(state), isLocked && "it is locked there, as during a run"];
  printLines([printable(`${name}: ${parts.filter(Boolean).join("; ")}`)]);
}

function describeState(state: ImportedWorkspace["state"]): string {
  if (!state) return "it has no state there";
  if (state.standing === "same") return "its state is up to date";
  if (state.standing === "ahead") return "its state is newer here, and is kept";
  return `copied its state, serial ${state.serial}, with ${describeResources(state.resources)}`;
}

export function printSummary({ organization, pool, product }: Scope, imported: ImportedWorkspace[], failed: string[]) {
  const collect = (pick: (workspace: ImportedWorkspace) => string[]) =>
    imported.flatMap((workspace) => pick(workspace).map((text): Row => ({ name: workspace.name, text })));
  const describeSharing = (readers: string[]) =>
    `the sharing of its state with ${truncate(readers.join(", "), 200)}; see --share-state-with`;
  printSection(
    "Not carried over",
    { WORKSPACE: ({ name }) => name, WHAT: ({ text }) => text },
    collect(({ omissions, unsharedWith }) =>
      unsharedWith.length > 0 ? [...omissions, describeSharing(unsharedWith)] : omissions,
    ),
  );
  printSection(
    "Different here, and kept",
    { WORKSPACE: ({ name }) => name, SETTING: ({ text }) => text },
    collect(({ kept, sets }) => [
      ...kept,
      ...sets.flatMap((set) => set.kept.map((text) => `${text} of set ${set.name}`)),
    ]),
  );
  const sets = new Map(imported.flatMap((workspace) => workspace.sets).map((set) => [set.id, set]));
  const missing = [
    ...imported.flatMap(({ name, missing }) =>
      missing.map((variable) => ({ name, variable, set: variable.set?.name })),
    ),
    ...[...sets.values()].flatMap(({ name, missing }) =>
      missing.map((variable) => ({ name: "", variable, set: name })),
    ),
  ];
  printSection(
    "Sensitive variables, to set by hand",
    {
      WORKSPACE: ({ name }) => name,
      VARIABLE: ({ variable }) => toEnvironmentName(variable),
      "VARIABLE SET": ({ set }) => set,
    },
    missing,
  );
  if (missing.length > 0) {
    const commands = [
      `muster secret set NAME --pool ${pool}`,
      "muster tf workspace set WORKSPACE --secret VARIABLE=NAME",
    ];
    if (missing.some(({ name }) => name === ""))
      commands.push("muster tf varset set SET --secret VARIABLE=NAME  # for a row without a workspace");
    printLines(["", "To set one:", ...commands.map((line) => `  ${line}`)]);
  }

  const total = new Set([...imported.map(({ name }) => name), ...failed]).size;
  const failures = failed.length > 0 ? `; failed: ${truncate(failed.join(", "), 200)}` : "";
  note(`imported ${total - failed.length} of ${counted(total, "workspace")} into pool ${pool}${failures}`);
  if (pool !== organization) note(`a cloud block now needs: organization = "${pool}"`);
  const unread =
    product === "Muster"
      ? "--require-approval, --identity, --backend-config, --tf-workspace, --after, schedules"
      : "teams' access, projects, policies, run tasks";
  note(`never imported: ${unread}, past runs and earlier states`);
}

function printSection<Item>(title: string, columns: Columns<Item>, rows: Item[]): void {
  if (rows.length > 0) printLines(["", title, ...formatTable(columns, rows).map((line) => `  ${line}`)]);
}
