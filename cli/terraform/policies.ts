import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { EXIT } from "../../model/exit-codes.js";
import { describePolicyReach, formatPolicyResults, isPending } from "../../model/policies.js";
import { counted } from "../../model/units.js";
import { pause } from "../../model/waiting.js";
import type { Plan } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { POLICY } from "../output/policies.js";
import { printDone, printList } from "../output/print.js";
import { note } from "../terminal/failure.js";
import { readPolicyFiles } from "./policy-files.js";
import { getPlan } from "./remote.js";

interface SetOptions extends OutputOptions {
  workspace: string[];
  pool?: string;
  advisory?: boolean;
}

const POLL_MS = 200;
const POLLS_BEFORE_NOTE = 15;

export async function set(name: string, folder: string, options: SetOptions, command: Command): Promise<void> {
  const { workspace: workspaces, pool, advisory } = options;
  const request = { name, pool, workspaces, advisory, files: await readPolicyFiles(folder) };
  const response = await connectFromFlags(command).policies.setPolicy(request);
  const policy = requireField(response.policy);
  const what = `${advisory ? "advisory" : "mandatory"} policy ${name}, of ${counted(policy.files.length, "file")}`;
  const covered = `it covers ${counted(response.workspaceCount, "workspace")} now`;
  printDone(POLICY, policy, options, `set ${what}, for ${describePolicyReach(policy)}; ${covered}`);
}

export async function list(options: OutputOptions, command: Command): Promise<void> {
  printList(POLICY, (await connectFromFlags(command).policies.listPolicies({})).policies, options);
}

export async function remove(name: string, command: Command): Promise<void> {
  await connectFromFlags(command).policies.deletePolicy({ name });
  note(`deleted policy ${name}`);
}

/** Returns a plan once all of its policies have checked it. */
export async function getCheckedPlan(muster: Muster, id: string): Promise<Plan> {
  for (let polls = 0; ; polls++) {
    const plan = await getPlan(muster, id);
    const pending = plan.policies.find(isPending);
    if (!pending) return plan;
    if (polls === POLLS_BEFORE_NOTE) note(`waiting for policy ${pending.policy} to check plan ${id}`);
    await pause(POLL_MS);
  }
}

export function notePolicyResults({ policies }: Plan): void {
  for (const line of formatPolicyResults(policies)) note(line);
}

export function reportBlockedPlan({ id, reason, summary }: Plan): void {
  const override = `; an admin can run: muster tf apply --plan ${id} --override-policy REASON`;
  note(`plan ${id} is blocked, since ${reason}${summary?.hasChanges ? override : ""}`);
  process.exitCode = EXIT.failure;
}
