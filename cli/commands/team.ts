import { type Command, Option } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { describeTeamChange } from "../../model/teams.js";
import { connectFromFlags } from "../flags/connect.js";
import { type ForceOption, lastAdminFlag } from "../flags/last-admin.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { listed, nonEmpty } from "../flags/values.js";
import { TEAM } from "../output/people.js";
import { printDone, printList } from "../output/print.js";
import { note, UsageError } from "../terminal/failure.js";

interface CreateOptions extends OutputOptions {
  group?: string[];
  member?: string[];
}

interface SetOptions extends CreateOptions, ForceOption {
  addMember?: string[];
  removeMember?: string[];
  groups: boolean;
}

export function addTeamCommands(program: Command): void {
  const team = program.command("team").description("Manage teams, to which roles are granted.");

  addRemoteCommand(team, "create <name>", "Create a team.")
    .option("--group <group>", "take in this group of the identity provider's; may be repeated", collectGroup)
    .option("--member <user>", "take in someone who has signed in before; may be repeated", listed(nonEmpty))
    .action(create);

  addRemoteCommand(team, "set <name>", "Change who is in a team.")
    .option("--group <group>", "replace its groups; may be repeated", collectGroup)
    .addOption(new Option("--no-groups", "remove all its groups"))
    .option("--member <user>", "replace its named members; may be repeated", listed(nonEmpty))
    .option("--add-member <user>", "add a named member, and keep the rest; may be repeated", listed(nonEmpty))
    .option("--remove-member <user>", "remove a named member; may be repeated", listed(nonEmpty))
    .addOption(lastAdminFlag())
    .action(set);

  addRemoteCommand(team, "list", "List teams.").action(async (options: OutputOptions, command: Command) => {
    printList(TEAM, (await connectFromFlags(command).people.listTeams({})).teams, options);
  });

  addConnectionOptions(team.command("delete <name>"))
    .description("Delete a team, with its grants.")
    .addOption(lastAdminFlag())
    .action(async (name: string, { force }: ForceOption, command: Command) => {
      await connectFromFlags(command).people.deleteTeam({ name, force });
      note(`deleted team ${name}, with its grants`);
    });
}

/** A group is not split at commas, which the names from a directory have, as in "cn=dev,ou=groups". */
function collectGroup(text: string, before: string[] = []): string[] {
  return [...before, nonEmpty(text.trim())];
}

/** A group that nobody has yet may be right, or a typo that would leave the team empty without a word. */
async function noteUnknownGroups(people: Muster["people"], groups: string[] = []): Promise<void> {
  if (groups.length === 0) return;
  const known = [...new Set((await people.listPeople({})).people.flatMap((person) => person.groups))];
  for (const group of groups.filter((each) => !known.includes(each))) {
    const parts = [group, ...group.split(",")].map((part) => part.trim().toLowerCase());
    const meant = known.filter((each) => parts.includes(each.toLowerCase())).map((each) => `--group ${each}`);
    const hint = meant.length > 0 ? `; did you mean ${meant.join(" ")}?` : "";
    note(`nobody who has signed in so far is in the group "${group}"${hint}`);
  }
}

async function create(name: string, options: CreateOptions, command: Command): Promise<void> {
  const { people } = connectFromFlags(command);
  await noteUnknownGroups(people, options.group);
  const { team } = await people.createTeam({ name, groups: options.group, members: options.member });
  const done = `created team ${name}; to give it a role: muster grant ROLE --team ${name} --pool POOL`;
  printDone(TEAM, requireField(team), options, done);
}

async function set(name: string, options: SetOptions, command: Command): Promise<void> {
  const { group, member, addMember, removeMember, force } = options;
  if (group && !options.groups) throw new UsageError("give either --group or --no-groups");
  const groups = options.groups ? group : [];
  if (!groups && !member && !addMember && !removeMember)
    throw new UsageError("there is nothing to set; see: muster team set --help");
  const { people } = connectFromFlags(command);
  await noteUnknownGroups(people, group);
  const before = (await people.listTeams({})).teams.find((team) => team.name === name);
  const response = await people.updateTeam({
    name,
    groups: groups && { names: groups },
    members: member && { names: member },
    addMembers: addMember,
    removeMembers: removeMember,
    force,
  });
  const team = requireField(response.team);
  const change = describeTeamChange(before ?? { groups: [], members: [] }, team);
  printDone(TEAM, team, options, change ? `changed team ${name}: ${change}` : `team ${name} was like that already`);
}
