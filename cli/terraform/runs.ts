import { create } from "@bufbuild/protobuf";
import type { Command, Option } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import type { JobInit } from "../../client/job-client.js";
import { EXIT } from "../../model/exit-codes.js";
import { describePlanChanges, isPendingStatus } from "../../model/plans.js";
import { type Job, JobState, TerraformSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { PlanStatus, type Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { printLines, printOne } from "../output/print.js";
import { PLAN } from "../output/terraform.js";
import { note, UsageError } from "../terminal/failure.js";
import { askYesOrNo } from "../terminal/prompts.js";
import { findCloudBlock, requireThisServer } from "./configuration/cloud-block.js";
import { findGivenPlanFlag, PLAN_JOB_FLAGS, type PlanFlags, readWorkspaceName, specFromFlags } from "./flags.js";
import { printPlanJobFiles, uploadPlanJob } from "./plan-job.js";
import { getCheckedPlan, notePolicyResults, reportBlockedPlan } from "./policies.js";
import { getPlan, getWorkspace } from "./remote.js";
import { TerraformRunner } from "./runner.js";

export interface RunOptions extends OutputOptions, PlanFlags {
  detach?: boolean;
  dryRun?: boolean;
  detailedExitcode?: boolean;
  fromRepo?: boolean;
  plan?: string;
  autoApprove?: boolean;
  overridePolicy?: string;
}

const EXIT_CHANGES = 2;

export async function plan(folder: string | undefined, options: RunOptions, command: Command): Promise<void> {
  if (options.detach && options.detailedExitcode)
    throw new UsageError("--detailed-exitcode does not go with --detach; leave one out");
  if (options.fromRepo) refuseOwnConfiguration(folder, command);
  const name = await chooseWorkspace(command, folder ?? ".");
  const runner = new TerraformRunner(command);
  const { muster } = runner;
  const request = {
    muster,
    command,
    folder: folder ?? ".",
    workspace: await getWorkspace(muster, name),
    flags: options,
  };
  if (options.dryRun) return printPlanJobFiles(request, options);
  const submitted = options.fromRepo ? planBranch(muster, name) : muster.submit(await uploadPlanJob(request));
  if (options.detach) return printDetached(muster, await submitted, options);

  const result = await runPlan(runner, submitted, options);
  if (options.json) printOne(PLAN, result.plan, options);
  if (result.plan.status === PlanStatus.BLOCKED) return reportBlockedPlan(result.plan);
  if (!result.hasChanges) return;
  const who = request.workspace.settings?.requireApproval ? "it, someone else runs" : "it";
  if (result.plan.status === PlanStatus.READY) note(`to apply ${who}: muster tf apply --plan ${result.plan.id}`);
  else note(`it cannot be applied: ${result.plan.reason}`);
  if (options.detailedExitcode) process.exitCode = EXIT_CHANGES;
}

export async function apply(folder: string | undefined, options: RunOptions, command: Command): Promise<void> {
  if (options.fromRepo) refuseOwnConfiguration(folder, command);
  if (options.plan === undefined) return planAndApply(folder ?? ".", options, command);
  const stray = folder === undefined ? (findGivenPlanFlag(command) ?? (options.dryRun && "--dry-run")) : "a folder";
  if (stray) throw new UsageError(`${stray} does not go with --plan, which is applied as it was made; leave it out`);
  const runner = new TerraformRunner(command);
  const plan = await getCheckedPlan(runner.muster, options.plan);
  if (isPendingStatus(plan.status)) notePolicyResults(plan);
  await runApply(runner, plan.id, options, command);
}

async function planAndApply(folder: string, options: RunOptions, command: Command): Promise<void> {
  const name = await chooseWorkspace(command, folder);
  const needsPrompt = !options.autoApprove && !options.dryRun;
  if (needsPrompt && (!process.stdin.isTTY || options.json || options.detach)) {
    const cause = process.stdin.isTTY ? "--json and --detach hide the plan" : "there is no terminal to ask on";
    throw new UsageError(`${cause}; add --auto-approve, or apply a saved plan with: muster tf apply --plan ID`);
  }
  const runner = new TerraformRunner(command);
  const { muster } = runner;
  const request = { muster, command, folder, workspace: await getWorkspace(muster, name), flags: options };
  if (options.dryRun) return printPlanJobFiles(request, options);
  const planCommand = `muster tf plan${options.destroy ? " --destroy" : ""}${options.fromRepo ? " --from-repo" : ""}`;
  if (request.workspace.settings?.requireApproval)
    throw new Error(`workspace ${name} requires approval; run "${planCommand}", and have someone else apply that`);

  const spec = options.fromRepo ? undefined : await uploadPlanJob(request);
  if (spec?.kind.case === "terraform") {
    spec.kind.value.forApply = true;
    await noteEarlierRun(muster, request.workspace);
  }
  const { plan, hasChanges } = await runPlan(runner, spec ? muster.submit(spec) : planBranch(muster, name), options);
  const isBlocked = plan.status === PlanStatus.BLOCKED && !options.overridePolicy;
  if (isBlocked) reportBlockedPlan(plan);
  if (!hasChanges || isBlocked) return options.json ? printOne(PLAN, plan, options) : undefined;
  let isApproved = !runner.wasInterrupted;
  const question = options.destroy
    ? `Destroy these resources of workspace ${name}?`
    : `Apply this plan to workspace ${name}?`;
  if (isApproved && needsPrompt) isApproved = await askYesOrNo(question);
  if (isApproved) return runApply(runner, plan.id, options, command);
  await muster.terraform.discardPlan({ id: plan.id });
  note(`nothing was applied, and plan ${plan.id} is discarded`);
  process.exitCode = runner.wasInterrupted ? EXIT.canceled : EXIT.failure;
}

async function planBranch({ terraform }: Muster, workspace: string): Promise<Job> {
  return requireField((await terraform.planBranch({ workspace })).job);
}

function refuseOwnConfiguration(folder: string | undefined, command: Command): void {
  const isGiven = (flag: Option) => command.getOptionValueSource(flag.attributeName()) === "cli";
  const jobFlag = command.options.find(
    (flag) => [...PLAN_JOB_FLAGS, "dry-run", "plan"].includes(flag.name()) && isGiven(flag),
  );
  const stray = folder === undefined ? (findGivenPlanFlag(command) ?? jobFlag?.long) : "a folder";
  if (stray)
    throw new UsageError(`${stray} does not go with --from-repo, which plans the branch as it is; leave it out`);
}

/** The job's own reason says only that it waits for its turn. */
async function noteEarlierRun(muster: Muster, { name, lock }: Workspace): Promise<void> {
  const { plans } = await muster.terraform.listPlans({ workspace: name });
  const applying = plans.findLast(({ status }) => status === PlanStatus.APPLYING);
  if (applying) note(`the plan waits, since apply ${applying.applyId} comes first`);
  else if (lock && !lock.held) note(`the plan waits, since ${lock.reason}`);
}

/** MUSTER_WORKSPACE is only a default, so the workspace that a cloud block selects comes before it. */
async function chooseWorkspace(command: Command, folder: string): Promise<string> {
  const block =
    readFlag(command, "workspace") || command.getOptionValue("fromRepo") ? undefined : await findCloudBlock(folder);
  if (block) await requireThisServer(block, connectFromFlags(command));
  return block?.selected ?? readWorkspaceName(command);
}

/** Runs a plan to its end. `hasChanges` is false if it did not succeed. */
async function runPlan(runner: TerraformRunner, submitted: Promise<Job>, { json, detach }: RunOptions) {
  const { id, state } = await runner.follow("plan", submitted, { isQuiet: json || detach });
  const plan = await getCheckedPlan(runner.muster, id);
  if (state !== JobState.SUCCEEDED) return { plan, hasChanges: false };
  if (!plan.summary) throw new Error(`plan ${id} cannot be applied: ${plan.reason}; plan again`);
  note(`plan ${id}: ${describePlanChanges(plan)}`);
  notePolicyResults(plan);
  return { plan, hasChanges: plan.summary.hasChanges };
}

async function runApply(runner: TerraformRunner, planId: string, options: RunOptions, command: Command): Promise<void> {
  const { muster } = runner;
  const jobSpec = await specFromFlags(command);
  const { workspace: planned } = await getPlan(muster, planId);
  // The server checks --workspace against the plan's workspace. MUSTER_WORKSPACE is only a default, and is ignored.
  const value = create(TerraformSchema, {
    planId,
    workspace: readFlag(command, "workspace") ?? planned,
    overridePolicy: options.overridePolicy,
  });
  const spec: JobInit = { ...jobSpec, kind: { case: "terraform", value } };
  if (options.detach) return printDetached(muster, await muster.submit(spec), options);

  const { id, state } = await runner.run("apply", spec, { isQuiet: options.json });
  const plan = await getPlan(muster, planId);
  if (options.json) printOne(PLAN, plan, options);
  const lock = state === JobState.SUCCEEDED ? undefined : (await getWorkspace(muster, planned)).lock;
  if (state === JobState.SUCCEEDED) note(`apply ${id} has applied plan ${plan.id} to workspace ${planned}`);
  else if (lock?.held && lock.jobId === id) note(lock.reason);
  else if (plan.status === PlanStatus.READY)
    note(`nothing was changed, and plan ${plan.id} is still good: muster tf apply --plan ${plan.id}`);
}

async function printDetached(muster: Muster, { id }: Job, options: OutputOptions): Promise<void> {
  if (options.json) printOne(PLAN, await getPlan(muster, id), options);
  else printLines([id]);
}
