import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { type Command, Option } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { FORGE_BY_NAME, FORGES, type ForgeName, shortenCommit } from "../../model/repos.js";
import {
  CreateRepoResponseSchema,
  type Repo,
  UpdateRepoResponseSchema,
} from "../../proto/gen/muster/v1/repo_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { DEFAULT_POOL_HELP, readDefaultPool } from "../flags/default-pool.js";
import { readText } from "../flags/files.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { duration, integer, listed, nonEmpty, oneOf } from "../flags/values.js";
import { printJson, printLines, printList, printOne, toProtoJson } from "../output/print.js";
import { REPO } from "../output/repos.js";
import { note, UsageError } from "../terminal/failure.js";
import { askSecret } from "../terminal/prompts.js";
import { addTriggerCommands } from "./repo-trigger.js";

interface Settings extends OutputOptions {
  repoUrl?: string;
  pool?: string[];
  pollInterval?: number;
}

interface SetOptions extends Settings {
  newToken?: boolean;
  newWebhookSecret?: boolean;
}

/** Its value is kept under another name than the server's --url, so that Muster's own token never goes to a forge. */
class RepoUrlOption extends Option {
  constructor(description: string) {
    super("--url <url>", `${description}; the server's own URL goes before "repo"`);
  }

  override attributeName(): string {
    return "repoUrl";
  }
}

export function addRepoCommands(program: Command): void {
  const repo = program.command("repo").description("Connect repositories on GitHub, Gitea and Forgejo.");

  const add = repo
    .command("add <name>")
    .description("Connect a repository, and print its webhook's URL and secret. The forge's token is stdin.")
    .requiredOption("--forge <forge>", "github, also for Enterprise, gitea or forgejo", oneOf([...FORGES, "forgejo"]))
    .addOption(new RepoUrlOption("its page, as in https://github.com/acme/infra").makeOptionMandatory());
  addSettings(add, `a pool that may use it (${DEFAULT_POOL_HELP})`).action(addRepo);

  addRemoteCommand(repo, "list", "List repositories.").action(async (options: OutputOptions, command: Command) => {
    printList(REPO, (await connectFromFlags(command).repos.listRepos({})).repos, options);
  });

  addRemoteCommand(repo, "show <name>", "Show a repository, what uses it, and its open pull requests.").action(
    async (name: string, options: OutputOptions, command: Command) => {
      printOne(REPO, requireField((await connectFromFlags(command).repos.getRepo({ name })).repo), options);
    },
  );

  const set = repo
    .command("set <name>")
    .description("Change the settings that are named.")
    .addOption(new RepoUrlOption("its new page, after a rename"))
    .option("--new-token", "replace the forge's token with stdin")
    .option("--new-webhook-secret", "replace the webhook's secret, and print it");
  addSettings(set, "a pool that may use it, in place of the present ones").action(setRepo);

  addConnectionOptions(repo.command("allow <name>").argument("<pull-request>", "its number", parsePullNumber))
    .description("Give the go-ahead for one commit of a pull request, whose code then runs.")
    .option("--commit <hash>", "the full hash of the commit that you have reviewed (required)", nonEmpty)
    .action(async (name: string, number: number, options: { commit?: string }, command: Command) => {
      if (!options.commit)
        throw new UsageError(
          `give the full hash of the commit that you have reviewed in --commit; see: muster repo show ${name}`,
        );
      const commit = options.commit.trim().toLowerCase();
      await connectFromFlags(command).repos.allowPullRequest({ name, number, commit });
      note(`allowed pull request ${number} at ${shortenCommit(commit)}`);
    });

  addConnectionOptions(repo.command("sync <name>"))
    .description("Have the server look for new commits now.")
    .action(async (name: string, _options: unknown, command: Command) => {
      await connectFromFlags(command).repos.syncRepo({ name });
      note(`the server is reading repository ${name}; see: muster repo show ${name}`);
    });

  addConnectionOptions(repo.command("delete <name>"))
    .description("Delete a repository that nothing uses.")
    .action(async (name: string, _options: unknown, command: Command) => {
      await connectFromFlags(command).repos.deleteRepo({ name });
      note(`deleted repository ${name}; on the forge, remove its webhook and revoke its token`);
    });

  addTriggerCommands(repo);
}

function parsePullNumber(text: string): number {
  return integer(1, 2 ** 31 - 1)(text.replace(/^#/, ""));
}

function addSettings(command: Command, poolHelp: string): Command {
  command
    .option("--pool <pool>", `${poolHelp}; may be repeated`, listed(nonEmpty))
    .option("--poll-interval <duration>", "how often to look for new commits (default: 30s)", duration(1000, 1))
    .option("--json", "print Protobuf JSON")
    .allowExcessArguments();
  return addConnectionOptions(command);
}

async function addRepo(
  name: string,
  options: Settings & { forge: ForgeName | "forgejo" },
  command: Command,
): Promise<void> {
  refuseTokenArgument(command);
  const { repos } = connectFromFlags(command);
  const { pool = [readDefaultPool()].filter(Boolean) } = options;
  const request = {
    ...toRequest(name, { ...options, pool }),
    forge: FORGE_BY_NAME[options.forge === "forgejo" ? "gitea" : options.forge],
  };
  const response = await repos.createRepo({ ...request, token: await readForgeToken() });
  if (options.json) return printJson(toProtoJson({ schema: CreateRepoResponseSchema }, response));
  const repo = requireField(response.repo);
  note(`added repository ${name}, as ${repo.account}, for pool ${repo.pools.join(", ")}`);
  note("it is polled; to hear of changes at once, give it a webhook for pushes, pull requests and their comments");
  printWebhook(repo, response.webhookSecret);
}

async function setRepo(name: string, options: SetOptions, command: Command): Promise<void> {
  refuseTokenArgument(command);
  const { repoUrl, pool, pollInterval, newToken, newWebhookSecret } = options;
  if ([repoUrl, pool, pollInterval, newToken, newWebhookSecret].every((value) => value === undefined))
    throw new UsageError("name a setting to change; see: muster repo set --help");
  const { repos } = connectFromFlags(command);
  const token = newToken ? await readForgeToken() : undefined;
  const response = await repos.updateRepo({ ...toRequest(name, options), token, newWebhookSecret });
  if (options.json) return printJson(toProtoJson({ schema: UpdateRepoResponseSchema }, response));
  note(`changed repository ${name}`);
  if (newWebhookSecret) printWebhook(requireField(response.repo), response.webhookSecret);
}

function toRequest(name: string, { repoUrl, pool, pollInterval }: Settings) {
  return { name, url: repoUrl, pools: pool, pollInterval: pollInterval ? durationFromMs(pollInterval) : undefined };
}

/** The message must not quote the arguments, since they may hold the token. */
function refuseTokenArgument({ args }: Command): void {
  if (args.length > 1) throw new UsageError("give only the repository's name; the forge's token comes from stdin");
}

async function readForgeToken(): Promise<string> {
  const token = process.stdin.isTTY ? await askSecret("The forge's access token: ") : await readText(0);
  if (token) return token;
  throw new UsageError('the forge\'s token comes from stdin, as in: printf %s "$TOKEN" | muster repo …');
}

function printWebhook({ webhookUrl }: Repo, secret: string): void {
  note("the webhook's secret is shown only this once");
  printLines([`URL     ${webhookUrl}`, `Secret  ${secret}`]);
}
