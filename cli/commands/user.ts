import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { counted } from "../../model/units.js";
import {
  type DisablePersonResponse,
  DisablePersonResponseSchema,
} from "../../proto/gen/muster/v1/people_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { type ForceOption, lastAdminFlag } from "../flags/last-admin.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { PERSON } from "../output/people.js";
import { printDone, printJson, printList, toProtoJson } from "../output/print.js";
import { note } from "../terminal/failure.js";

interface DisableOptions extends OutputOptions, ForceOption {
  cancelJobs?: boolean;
}

export function addUserCommands(program: Command): void {
  const user = program.command("user").description("Manage the people who sign in through the identity provider.");

  addRemoteCommand(user, "list", "List everyone who has signed in.").action(
    async (options: OutputOptions, command: Command) => {
      printList(PERSON, (await connectFromFlags(command).people.listPeople({})).people, options);
    },
  );

  addRemoteCommand(
    user,
    "disable <name>",
    "End someone's sessions, tokens and tunnels, and list what they leave behind.",
  )
    .option("--cancel-jobs", "also cancel their jobs that have not ended")
    .addOption(lastAdminFlag())
    .action(disable);

  addRemoteCommand(user, "enable <name>", "Let someone sign in again. Their old tokens stay revoked.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      const person = requireField((await connectFromFlags(command).people.enablePerson({ name })).person);
      printDone(PERSON, person, options, `enabled ${name}, who can sign in again`);
    },
  );
}

async function disable(name: string, { force, cancelJobs, json }: DisableOptions, command: Command): Promise<void> {
  const { people, jobs } = connectFromFlags(command);
  const response = await people.disablePerson({ name, force });
  if (json) printJson(toProtoJson({ schema: DisablePersonResponseSchema }, response));
  else noteDisabled(name, response);
  const ids = response.liveJobIds;
  if (ids.length === 0) return;
  if (!cancelJobs)
    return note(`${counted(ids.length, "job")} of theirs will go on; to cancel, repeat this with --cancel-jobs`);
  await jobs.cancelJobs({ ids });
  note(`canceled ${counted(ids.length, "job")} of theirs`);
}

function noteDisabled(name: string, { schedules, poolTokens, trustRules, webhookIds }: DisablePersonResponse): void {
  note(`disabled ${name}, and ended their sessions, tokens and tunnels`);
  for (const { name: schedule } of schedules)
    note(`their schedule ${schedule} has stopped; to go on: muster schedule hand-over ${schedule} [--to USER]`);
  for (const { id, name: token } of poolTokens)
    note(
      `their pool token "${token}" takes no new agents; give its agents another, and then: muster token revoke ${id}`,
    );
  for (const rule of trustRules)
    note(`their trust rule ${rule} has stopped; if they cannot get its issuer's tokens: muster trust resume ${rule}`);
  for (const id of webhookIds)
    note(`their webhook ${id} has stopped; create it anew, and then: muster webhook delete ${id}`);
}
