import { type Command, Option } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { describeReach, matchesPattern } from "../../model/rights.js";
import { ROLES, type RoleName, toRole } from "../../model/roles.js";
import { toGrantedRight } from "../../model/teams.js";
import { counted } from "../../model/units.js";
import type { TeamGrant } from "../../proto/gen/muster/v1/people_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { type ForceOption, lastAdminFlag } from "../flags/last-admin.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { nonEmpty, oneOf, onlyOnce } from "../flags/values.js";
import { GRANT } from "../output/people.js";
import { printDone, printList } from "../output/print.js";
import { note, UsageError } from "../terminal/failure.js";

interface GrantOptions extends OutputOptions {
  team?: string;
  pool?: string;
  workspace?: string;
  everyPool?: boolean;
}

export function addGrantCommands(program: Command): void {
  const name = onlyOnce(nonEmpty);
  const grant = addRemoteCommand(program, "grant", "Give a team a role in a pool or on workspaces, or manage grants.")
    .usage("<role> --team <team> (--pool <pool> | --workspace <glob> | --every-pool)")
    .argument("<role>", ROLES.join(", "), oneOf(ROLES))
    .option("--team <team>", "who gets the role", name)
    .addOption(new Option("--pool <pool>", "in this pool, with its workspaces").argParser(name).conflicts("workspace"))
    .option("--workspace <glob>", "on the workspaces that match, as in 'staging-*', in any pool", name)
    .addOption(new Option("--every-pool", "in every pool, also future ones").conflicts(["pool", "workspace"]))
    .action(create);
  acceptShortIds(grant, "grant");

  addRemoteCommand(grant, "list", "List grants.")
    .option("--team <team>", "only those of this team", name)
    .action(async (options: OutputOptions, command: Command) => {
      const { grants } = await connectFromFlags(command).people.listGrants({ team: readFlag(command, "team") });
      printList(GRANT, grants, options);
    });

  addRemoteCommand(grant, "revoke <id>", "Take a grant away.")
    .addOption(lastAdminFlag())
    .action(async (id: string, options: OutputOptions & ForceOption, command: Command) => {
      const response = await connectFromFlags(command).people.revokeGrant({ id, force: options.force });
      const revoked = requireField(response.grant);
      printDone(GRANT, revoked, options, `team ${revoked.team} no longer has ${summarize(revoked)}`);
    });
}

async function create(role: RoleName, options: GrantOptions, command: Command): Promise<void> {
  const { team, workspace } = options;
  if (!team) throw new UsageError("say who gets the role, with --team TEAM");
  const request = { team, role: toRole(role), place: readPlace(options) };
  const { people, terraform } = connectFromFlags(command);
  const grant = requireField((await people.createGrant(request)).grant);
  printDone(GRANT, grant, options, `team ${team} now has ${summarize(grant)}`);
  if (!workspace) return;
  const matching = (await terraform.listWorkspaces({})).workspaces.filter(({ name }) =>
    matchesPattern(workspace, name),
  );
  const pools = [...new Set(matching.map(({ settings }) => settings?.pool))].sort();
  if (matching.length === 0) note(`no workspace matches "${workspace}" so far; see: muster tf workspace list`);
  else note(`that is ${counted(matching.length, "workspace")} so far, in ${pools.join(", ")}`);
}

function readPlace({ pool, workspace, everyPool }: GrantOptions): TeamGrant["place"] {
  if (pool) return { case: "pool", value: pool };
  if (workspace) return { case: "workspace", value: workspace };
  if (everyPool) return { case: "everyPool", value: true };
  throw new UsageError("say where the role applies, with --pool POOL, --workspace GLOB or --every-pool");
}

function summarize(grant: TeamGrant): string {
  const right = toGrantedRight(grant);
  return `the role ${right.role} on ${describeReach(right)} (${grant.id})`;
}
