import { create } from "@bufbuild/protobuf";
import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { getErrorMessage } from "../../model/errors.js";
import { listBehindNotices } from "../../model/plans.js";
import { refusalOf, refusedField } from "../../model/refusal.js";
import { counted } from "../../model/units.js";
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import {
  type VariableSet,
  VariableSetSchema,
  VariableValuesSchema,
} from "../../proto/gen/muster/v1/variable_set_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { readDefaultPool } from "../flags/default-pool.js";
import type { OutputOptions } from "../flags/remote.js";
import { printDone, printList, printOne } from "../output/print.js";
import { VARIABLE_SET } from "../output/variable-sets.js";
import { note } from "../terminal/failure.js";
import { specFromFlags } from "./flags.js";
import { applyVariableFlags, mergeList, requireSomethingToSet, type VariableFlags } from "./variable-flags.js";

export interface SetFlags extends OutputOptions, VariableFlags {
  workspace?: string[];
  unsetWorkspace?: string[];
  description?: string;
}

export async function createVariableSet(name: string, flags: SetFlags, command: Command): Promise<void> {
  const spec = await specFromFlags(command);
  const blank = create(VariableSetSchema, { name, pool: spec.pool || readDefaultPool() });
  const request = { variableSet: applyFlags(blank, flags, spec) };
  const muster = connectFromFlags(command);
  const set = requireField((await muster.variableSets.createVariableSet(request)).variableSet);
  printDone(VARIABLE_SET, set, flags, `created variable set ${name}; ${describeUse(set)}`);
  await noteBehind(muster, set.usedBy);
}

export async function setVariableSet(name: string, flags: SetFlags, command: Command): Promise<void> {
  requireSomethingToSet("varset", command);
  const spec = await specFromFlags(command);
  const muster = connectFromFlags(command);
  let before = await getVariableSet(muster, name);
  // If someone else changes the set meanwhile, the flags are applied again to what they have made of it.
  for (;;) {
    const variableSet = applyFlags(before, flags, spec);
    try {
      const set = requireField((await muster.variableSets.updateVariableSet({ variableSet })).variableSet);
      printDone(VARIABLE_SET, set, flags, `changed variable set ${name}; ${describeUse(set)}`);
      return noteBehind(muster, [...before.usedBy, ...set.usedBy]);
    } catch (error) {
      if (refusalOf(error) === "wrong_state") before = await getVariableSet(muster, name);
      if (before.revision === variableSet.revision) throw error;
    }
  }
}

export async function showVariableSet(name: string, options: OutputOptions, command: Command): Promise<void> {
  printOne(VARIABLE_SET, await getVariableSet(connectFromFlags(command), name), options);
}

export async function listVariableSets(options: OutputOptions & { pool?: string }, command: Command): Promise<void> {
  const { variableSets } = await connectFromFlags(command).variableSets.listVariableSets({ pool: options.pool });
  printList(VARIABLE_SET, variableSets, options);
}

export async function deleteVariableSet(name: string, options: OutputOptions & { force?: boolean }, command: Command) {
  const muster = connectFromFlags(command);
  const set = await getVariableSet(muster, name);
  await muster.variableSets.deleteVariableSet({ name, force: options.force }).catch((cause) => {
    if (refusedField(cause) !== "force") throw cause;
    throw new Error(`${getErrorMessage(cause)}; if you are sure, add --force`, { cause });
  });
  printDone(VARIABLE_SET, set, options, `deleted variable set ${name}`);
  await noteBehind(muster, set.usedBy);
}

export async function getVariableSet({ variableSets }: Muster, name: string): Promise<VariableSet> {
  return requireField((await variableSets.getVariableSet({ name })).variableSet);
}

function applyFlags(before: VariableSet, flags: SetFlags, spec: JobSpec): VariableSet {
  return {
    ...before,
    description: flags.description ?? before.description,
    workspacePatterns: mergeList("varset", "pattern", before.workspacePatterns, flags.unsetWorkspace, flags.workspace),
    values: applyVariableFlags("varset", before.values ?? create(VariableValuesSchema), flags, spec),
  };
}

/** A change to a set makes plans stale, and with them may go the plan of a merge. */
async function noteBehind({ terraform }: Muster, names: string[]): Promise<void> {
  const { workspaces } = await terraform.listWorkspaces({});
  for (const notice of listBehindNotices(workspaces.filter(({ name }) => names.includes(name)))) note(notice);
}

function describeUse({ pool, workspacePatterns, usedBy }: VariableSet): string {
  if (usedBy.length > 0) return `it is used by ${counted(usedBy.length, "workspace")}`;
  return workspacePatterns.length > 0
    ? `no workspace of pool ${pool} matches it yet`
    : "no workspace uses it until you add --workspace PATTERN";
}
