import { readdir } from "node:fs/promises";
import { type Command, Option } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import type { JobInit } from "../../client/job-client.js";
import { quoted } from "../../model/text.js";
import type { Schedule } from "../../proto/gen/muster/v1/schedule_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { nonEmpty } from "../flags/values.js";
import { JOB } from "../output/jobs.js";
import { printDone, printLines, printList, printOne } from "../output/print.js";
import { formatNextTick, SCHEDULE } from "../output/schedules.js";
import { addJobFlags, buildJobFromFlags, readGivenFlags } from "../specs/flags.js";
import { type RequestedJob, uploadAndAttachInputs } from "../submitting/submit.js";
import { note, UsageError } from "../terminal/failure.js";
import { addPlanFlags, findGivenPlanFlag, type PlanFlags, workspaceFlag } from "../terraform/flags.js";
import { loadJobFile } from "./submit.js";

interface ScheduleOptions extends OutputOptions, PlanFlags {
  cron?: string;
  timezone?: string;
  allowOverlap?: boolean;
  file?: string;
  workspace?: string;
}

const CRON_HELP = 'minute, hour, day, month and weekday, as in "30 2 * * 1-5", or @daily';
const FLAG_ALIASES = { "--tz <zone>": "timezone", "--time-zone <zone>": "timezone", "--job-file <file>": "file" };

export function addScheduleCommands(program: Command): void {
  const schedule = program.command("schedule").alias("schedules").description("Submit jobs at set times.");
  addCreateCommand(schedule);
  addSetCommand(schedule);

  addRemoteCommand(schedule, "run <name>", "Submit a schedule's jobs now, and print the ID of their pipeline.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      const pipeline = requireField((await connectFromFlags(command).schedules.runSchedule({ name })).pipeline);
      note(`ran schedule ${pipeline.schedule}; to follow it: muster job logs -f ${pipeline.id}`);
      if (options.json) printOne(JOB, pipeline, options);
      else printLines([pipeline.id]);
    },
  );

  addRemoteCommand(schedule, "list", "List schedules.")
    .alias("ls")
    .action(async (options: OutputOptions, command: Command) => {
      printList(SCHEDULE, (await connectFromFlags(command).schedules.listSchedules({})).schedules, options);
    });

  addRemoteCommand(schedule, "show <name>", "Show a schedule, its jobs, and what came of its last tick.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      printOne(
        SCHEDULE,
        requireField((await connectFromFlags(command).schedules.getSchedule({ name })).schedule),
        options,
      );
    },
  );

  addRemoteCommand(schedule, "pause <name>", "Stop a schedule's ticks. Its jobs go on.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      printChange("paused", await connectFromFlags(command).schedules.pauseSchedule({ name }), options);
    },
  );

  addRemoteCommand(schedule, "resume <name>", "Go on from the next tick.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      printChange("resumed", await connectFromFlags(command).schedules.resumeSchedule({ name }), options);
    },
  );

  addRemoteCommand(
    schedule,
    "hand-over <name>",
    "Make a schedule submit as you from now on, also one that has stopped.",
  )
    .option("--to <user>", "as this person instead; needs an admin of every pool", nonEmpty)
    .action(async (name: string, options: OutputOptions & { to?: string }, command: Command) => {
      const response = await connectFromFlags(command).people.handOverSchedule({ schedule: name, person: options.to });
      printChange(`${requireField(response.schedule).createdBy} now owns`, response, options);
    });

  addRemoteCommand(schedule, "delete <name>", "Delete a schedule. Its jobs go on.")
    .aliases(["remove", "rm"])
    .action(async (name: string, options: OutputOptions, command: Command) => {
      const { schedules } = connectFromFlags(command);
      const deleted = options.json ? (await schedules.getSchedule({ name })).schedule : undefined;
      await schedules.deleteSchedule({ name });
      if (deleted) printOne(SCHEDULE, deleted, options);
      else note(`deleted schedule ${name}`);
    });
}

function addCreateCommand(schedule: Command): void {
  const command = addRemoteCommand(
    schedule,
    "create",
    "Create a schedule for a job file, for a command with the job flags of run, or for a Terraform plan.",
  )
    .alias("add")
    .usage("[options] <name> --cron <expr> (--file <file> | --workspace <name> [dir] | -- <command> [args...])")
    .argument("<name>")
    .argument("[command...]")
    .requiredOption("--cron <expr>", CRON_HELP, nonEmpty)
    .option("--timezone <zone>", "an IANA name, such as Europe/Berlin (default: UTC)", nonEmpty)
    .option("--allow-overlap", "fire even while the jobs of an earlier tick are live");
  addWorkFlags(command).action(create);
}

function addSetCommand(schedule: Command): void {
  const description = "Change a schedule's times, or replace its jobs with others that are given as to create.";
  const command = addRemoteCommand(schedule, "set", description)
    .usage("[options] <name> [--file <file> | --workspace <name> [dir] | -- <command> [args...]]")
    .argument("<name>")
    .argument("[command...]")
    .option("--cron <expr>", CRON_HELP, nonEmpty)
    .option("--timezone <zone>", "an IANA name, such as Europe/Berlin", nonEmpty)
    .option("--allow-overlap", "fire even while the jobs of an earlier tick are live")
    .option("--no-allow-overlap", "skip a tick while they are");
  addWorkFlags(command).action(set);
}

/** Adds the flags that say what a schedule runs. */
function addWorkFlags(command: Command): Command {
  command
    .option("-f, --file <file>", "a job file, or - for stdin", nonEmpty)
    .addOption(workspaceFlag("find drift from what this workspace last applied, or until then from a folder"));
  for (const [flags, optionName] of Object.entries(FLAG_ALIASES)) {
    const option = new Option(flags).argParser(nonEmpty).hideHelp();
    command
      .addOption(option)
      .on(`option:${option.name()}`, (value: string) => command.setOptionValue(optionName, value));
  }
  return addJobFlags(addPlanFlags(command));
}

async function create(name: string, argv: string[], options: ScheduleOptions, command: Command): Promise<void> {
  const { cron, timezone, allowOverlap } = options;
  const { muster, jobs } = await prepareJobs(argv, options, command);
  printChange("created", await muster.schedules.createSchedule({ name, cron, timezone, allowOverlap, jobs }), options);
}

async function set(name: string, argv: string[], options: ScheduleOptions, command: Command): Promise<void> {
  const { cron, timezone, allowOverlap, file, workspace } = options;
  // A stray word, as from an unquoted expression or "--allow-overlap true", must not take the place of the jobs.
  if (argv[0] !== undefined && workspace === undefined && process.argv.at(-argv.length - 1) !== "--")
    throw new UsageError(
      `${quoted(argv[0])} belongs to no flag; quote a value with spaces, and put a command after --`,
    );
  const hasJobs = argv.length > 0 || file !== undefined || workspace !== undefined;
  const [jobFlag] = readGivenFlags(command).keys();
  const strayFlag = jobFlag ? `--${jobFlag.name}` : findGivenPlanFlag(command);
  if (!hasJobs && strayFlag)
    throw new UsageError(`${strayFlag} cannot be changed alone; give the whole job again, with all its flags`);
  if (!hasJobs && [cron, timezone, allowOverlap].every((value) => value === undefined))
    throw new UsageError("there is nothing to set; see: muster schedule set --help");
  const { muster, jobs } = hasJobs
    ? await prepareJobs(argv, options, command, name)
    : { muster: connectFromFlags(command), jobs: [] };
  const response = await muster.schedules.updateSchedule({ name, cron, timezone, allowOverlap, jobs });
  printChange(hasJobs ? "replaced the jobs of" : "changed", response, options);
}

/**
 * Reads the jobs before it connects, so that a mistake in them is reported first, and then uploads their files. Those
 * that name no pool stay in that of the `replaced` schedule, if it has only one.
 */
async function prepareJobs(argv: string[], options: ScheduleOptions, command: Command, replaced?: string) {
  const { workspace } = options;
  const wanted = workspace === undefined ? await readRequestedJobs(argv, options, command) : [];
  const muster = connectFromFlags(command);
  if (workspace !== undefined)
    return { muster, jobs: [await buildPlanJob(muster, argv, { ...options, workspace }, command)] };
  const pools = replaced ? requireField((await muster.schedules.getSchedule({ name: replaced })).schedule).pools : [];
  const kept = pools.length === 1 ? pools[0] : undefined;
  const placed = wanted.map(({ spec, inputs }) => ({ spec: { ...spec, pool: spec.pool || kept || "" }, inputs }));
  return { muster, jobs: await uploadAndAttachInputs(muster, placed) };
}

async function buildPlanJob(
  muster: Muster,
  [given, ...extra]: string[],
  options: ScheduleOptions & { workspace: string },
  command: Command,
): Promise<JobInit> {
  if (options.file !== undefined || extra.length > 0)
    throw new UsageError(
      "--workspace takes one folder, and no command or --file; put quotes around the value of --cron",
    );
  const { workspace } = await muster.terraform.getWorkspace({ name: options.workspace });
  const { buildPlanJobWithoutFiles, uploadPlanJob } = await import("../terraform/plan-job.js");
  const wanted = { muster, command, folder: given ?? ".", workspace: requireField(workspace), flags: options };
  if (given === undefined && !(await hasConfiguration("."))) return buildPlanJobWithoutFiles(wanted);
  const job = await uploadPlanJob(wanted);
  note(`ticks plan what ${options.workspace} last applied; these files and variables serve only if that is nothing`);
  return job;
}

async function hasConfiguration(folder: string): Promise<boolean> {
  return (await readdir(folder)).some((name) => /\.(tf|tofu)(\.json)?$/.test(name));
}

async function readRequestedJobs(argv: string[], { file }: ScheduleOptions, command: Command): Promise<RequestedJob[]> {
  const planFlag = findGivenPlanFlag(command);
  if (planFlag) throw new UsageError(`${planFlag} is only for a plan; add --workspace`);
  if (file === undefined && argv[0]) return [await buildJobFromFlags(command, argv)];
  if (file === undefined) throw new UsageError("there is nothing to run; give --file FILE, or a command after --");
  if (argv.length > 0)
    throw new UsageError("give either --file or a command, and put quotes around the value of --cron");
  const [flag] = readGivenFlags(command).keys();
  if (flag) throw new UsageError(`--${flag.name} does not go with --file; put it in the file`);
  return loadJobFile(file);
}

function printChange(done: string, response: { schedule?: Schedule }, options: OutputOptions): void {
  const schedule = requireField(response.schedule);
  const next = formatNextTick(schedule);
  const nextTickNotice = next && `; its next tick is at ${next} ${schedule.timezone}`;
  printDone(SCHEDULE, schedule, options, `${done} schedule ${schedule.name}${nextTickNotice}`);
}
