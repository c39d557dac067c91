import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { listed, nonEmpty, oneOf, onlyOnce, withCompletions } from "../flags/values.js";
import { printDone, printList } from "../output/print.js";
import { describeOccasions, TRIGGER } from "../output/triggers.js";
import { note, UsageError } from "../terminal/failure.js";

interface TriggerFlags extends OutputOptions {
  file?: string;
  name?: string;
  on?: (typeof EVENTS)[number][];
  branch?: string[];
  only?: string[];
  pool?: string[];
  secret?: string[];
  identity?: string[];
  delete?: boolean;
}

const EVENTS = ["push", "pull-request"] as const;

/** It also takes `pull_request`, as GitHub Actions spells it. */
const event = withCompletions(EVENTS, (text: string) => oneOf(EVENTS)(text.replace("_", "-")));

export function addTriggerCommands(repo: Command): void {
  const description =
    "Run a job file of the repository on its pushes or pull requests. Run it again to replace the trigger.";
  const repeated = (text: string, before: string[] = []) => [...before, nonEmpty(text)];
  addRemoteCommand(repo, "trigger <name>", description)
    .option("--file <path>", "the job file, from the repository's root", onlyOnce(nonEmpty))
    .option("--on <events>", "push, pull-request, or both with a comma", listed(event))
    .option(
      "--branch <glob>",
      "only for these branches, and pull requests into them; may be repeated",
      listed(nonEmpty),
    )
    .option("--only <job>", "only this job, with all that it needs; may be repeated", repeated)
    .option("--pool <pool>", "a pool that its jobs may name, the first by default; may be repeated", listed(nonEmpty))
    .option("--secret <name>", "a secret that its jobs may ask for; may be repeated", listed(nonEmpty))
    .option("--identity <audience>", "an identity that its jobs may ask for; may be repeated", repeated)
    .option("--name <name>", "tells several triggers of one file apart (default: the file's path)", onlyOnce(nonEmpty))
    .option("--delete", "delete the trigger of that --name or --file")
    .action((name: string, flags: TriggerFlags, command: Command) =>
      (flags.delete ? deleteTrigger : setTrigger)(name, flags, command),
    );

  addRemoteCommand(repo, "triggers [name]", "List the triggers of one repository, or of all.").action(
    async (name: string | undefined, output: OutputOptions, command: Command) => {
      printList(TRIGGER, (await connectFromFlags(command).triggers.listTriggers({ repo: name })).triggers, output);
    },
  );
}

async function setTrigger(repo: string, flags: TriggerFlags, command: Command): Promise<void> {
  const { file, on, name } = flags;
  if (!file || !on) throw new UsageError("say what to run and when, as in: --file muster.yaml --on push,pull-request");
  const settings = {
    file,
    onPush: on.includes("push"),
    onPullRequest: on.includes("pull-request"),
    branches: flags.branch,
    only: flags.only,
    pools: flags.pool,
    secrets: flags.secret,
    audiences: flags.identity,
  };
  const reply = await connectFromFlags(command).triggers.setTrigger({ repo, name, settings });
  const trigger = requireField(reply.trigger);
  const stored = requireField(trigger.settings);
  printDone(TRIGGER, trigger, flags, `${repo} now runs ${stored.file} on ${describeOccasions(stored)}`);
  if (reply.warning) note(`warning: ${reply.warning}`);
  if (stored.onPullRequest && stored.secrets.length + stored.audiences.length > 0)
    note("warning: a pull request's own code gets these secrets and identities, before anyone has merged it");
}

async function deleteTrigger(repo: string, flags: TriggerFlags, command: Command): Promise<void> {
  const name = flags.name ?? flags.file?.replace(/^\.\//, "");
  if (!name) throw new UsageError("say which trigger, with --name or --file; see: muster repo triggers");
  await connectFromFlags(command).triggers.deleteTrigger({ repo, name });
  note(`deleted trigger ${name} of ${repo}`);
}
