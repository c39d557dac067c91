import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { type Command, Option } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { ROLES, type RoleName, toRole } from "../../model/roles.js";
import { counted } from "../../model/units.js";
import { CreateTokenResponseSchema } from "../../proto/gen/muster/v1/token_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { type ForceOption, lastAdminFlag } from "../flags/last-admin.js";
import { addRemoteCommand, type OutputOptions, readCaCertFlag } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { duration, listed, nonEmpty, oneOf, path, url } from "../flags/values.js";
import { printDone, printJson, printLines, printList, toProtoJson } from "../output/print.js";
import { TOKEN } from "../output/views.js";
import { note, UsageError } from "../terminal/failure.js";
import { confirm } from "../terminal/prompts.js";

interface CreateOptions extends OutputOptions {
  agentPool?: string;
  oneAgent?: boolean;
  role?: RoleName;
  pool?: string[];
  workspace?: string[];
  name?: string;
  expires?: number;
}

export function addTokenCommands(program: Command): void {
  const token = program.command("token").description("Manage the tokens of users and agents.");
  acceptShortIds(token, "token");

  addRemoteCommand(token, "create", "Create a token, and print it this once.")
    .addOption(
      new Option("--agent-pool <pool>", "for agents of this pool")
        .argParser(nonEmpty)
        .conflicts(["role", "pool", "workspace"]),
    )
    .addOption(new Option("--one-agent", "only the first agent to use it can register").conflicts("role"))
    .option("--role <role>", `for a user: ${ROLES.join(", ")}`, oneOf(ROLES))
    .option("--pool <pool>", "limit the user to this pool; may be repeated", listed(nonEmpty))
    .option(
      "--workspace <glob>",
      "limit the user to the workspaces that match, as in 'staging-*'; may be repeated",
      listed(nonEmpty),
    )
    .option("--name <name>", "who or what it is for", nonEmpty)
    .option("--expires <duration>", "how long it is good for", duration(1, 36_500))
    .action(create);

  addRemoteCommand(token, "list", "List tokens, without their secrets.").action(
    async (options: OutputOptions, command: Command) => {
      printList(TOKEN, (await connectFromFlags(command).tokens.listTokens({})).tokens, options);
    },
  );

  addRemoteCommand(token, "revoke <id>", "Revoke a token. A pool token's agents finish their jobs and exit.")
    .option("--evict", "cut its agents off now; their jobs are lost")
    .option("-y, --yes", "do not ask before an eviction that loses several jobs")
    .addOption(lastAdminFlag())
    .action(revoke);

  token
    .command("exchange")
    .description("Trade this CI job's OIDC token for a short-lived one, and print it for another program.")
    .option("--url <url>", "the server [MUSTER_URL]", url)
    .option("--ca-cert <file>", "trust this certificate authority too [MUSTER_CA_CERT]", path)
    .action(async (_options: unknown, command: Command) => {
      const { exchangeOidcToken } = await import("../flags/oidc.js");
      const { secret } = await exchangeOidcToken({ url: readFlag(command, "url"), caCert: readCaCertFlag(command) });
      printLines([secret]);
    });
}

async function create(options: CreateOptions, command: Command): Promise<void> {
  const { name, expires } = options;
  const request = {
    name,
    scope: readScope(options),
    expiresIn: expires === undefined ? undefined : durationFromMs(expires),
  };
  const response = await connectFromFlags(command).tokens.createToken(request);
  if (options.json) printJson(toProtoJson({ schema: CreateTokenResponseSchema }, response));
  else printLines([response.secret]);
}

function readScope({ agentPool, oneAgent, role, pool, workspace }: CreateOptions) {
  if (agentPool) return { case: "agentPool", value: { pool: agentPool, oneAgent } } as const;
  if (role) return { case: "user", value: { role: toRole(role), pools: pool, workspaces: workspace } } as const;
  throw new UsageError("say what the token is for, with --agent-pool POOL or --role ROLE");
}

async function revoke(
  id: string,
  options: OutputOptions & ForceOption & { evict?: boolean; yes?: boolean },
  command: Command,
): Promise<void> {
  const muster = connectFromFlags(command);
  if (options.evict) {
    const agents = (await muster.fleet.listAgents({})).agents.filter(({ tokenId }) => tokenId === id);
    const jobs = agents.reduce((sum, { slotsInUse }) => sum + slotsInUse, 0);
    if (jobs > 1) await confirm(`lose ${counted(jobs, "job")}`, options.yes);
  }
  const { evict, force } = options;
  const token = requireField((await muster.tokens.revokeToken({ id, evict, force })).token);
  printDone(TOKEN, token, options, `revoked token ${token.name} (${token.id})`);
  for (const name of token.schedules)
    note(`schedule ${name} used this token and has stopped; take it over with: muster schedule hand-over ${name}`);
}
