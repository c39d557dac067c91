import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import { type Pair, parsePair } from "../../model/readers/values.js";
import { ROLES, type RoleName, toRole } from "../../model/roles.js";
import { type TrustRule, TrustRuleSchema } from "../../proto/gen/muster/v1/federation_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { readText } from "../flags/files.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { distinctPairs, duration, listed, nonEmpty, oneOf, onlyOnce } from "../flags/values.js";
import { formatSpan } from "../output/cells.js";
import { type Columns, printDone, printList, type ResourceView } from "../output/print.js";
import { describeUserScope } from "../output/views.js";
import { note, UsageError } from "../terminal/failure.js";

interface CreateOptions extends OutputOptions {
  issuer: string;
  audience: string;
  subject: string;
  claim?: Pair[];
  jwks?: string;
  role: RoleName;
  pool?: string[];
  workspace?: string[];
  lifetime?: number;
}

const JWKS_HELP = "the issuer's public keys, or - for stdin, if the server cannot fetch them";

const COLUMNS: Columns<TrustRule> = {
  NAME: (rule) => rule.name,
  STATUS: ({ stopped }) => (stopped ? { text: "stopped", colour: "red" } : { text: "active", colour: "green" }),
  ISSUER: ({ issuer, jwks }) => (jwks ? `${issuer} (keys given)` : issuer),
  AUDIENCE: (rule) => rule.audience,
  SUBJECT: (rule) => rule.subject,
  CLAIMS: ({ claims }) =>
    Object.entries(claims)
      .map((pair) => pair.join("="))
      .join(", "),
  GIVES: ({ scope, lifetime }) => scope && `${describeUserScope(scope)}, for ${formatSpan(lifetime)}`,
};

const RULE: ResourceView<typeof TrustRuleSchema> = {
  schema: TrustRuleSchema,
  none: "there are no trust rules; see: muster trust create --help",
  columns: COLUMNS,
  fields: COLUMNS,
};

export function addTrustCommands(program: Command): void {
  const trust = program
    .command("trust")
    .description("Let jobs of GitHub Actions, GitLab or Kubernetes call with no stored token.");
  const text = onlyOnce(nonEmpty);

  addRemoteCommand(trust, "create <name>", "Trust an issuer's OIDC tokens that have given claims.")
    .requiredOption("--issuer <url>", "their iss, such as https://token.actions.githubusercontent.com", text)
    .requiredOption("--audience <text>", "their aud, for which this server's URL is best", text)
    .requiredOption("--subject <glob>", "their sub, as in 'repo:acme/infra:ref:refs/heads/*'", text)
    .option(
      "--claim <name=glob>",
      "another claim that must match; may be repeated",
      distinctPairs((pair) => [parsePair(pair)]),
    )
    .option("--jwks <file>", JWKS_HELP, text)
    .requiredOption("--role <role>", `what they are traded for: ${ROLES.join(", ")}`, oneOf(ROLES))
    .option("--pool <pool>", "limit that to this pool; may be repeated", listed(nonEmpty))
    .option("--workspace <glob>", "limit that to the workspaces that match; may be repeated", listed(nonEmpty))
    .option("--lifetime <duration>", "how long a traded token lasts (default: 1h)", duration(1000, 1))
    .action(create);

  addRemoteCommand(trust, "set <name>", "Replace the keys of a rule, when its issuer has new ones.")
    .requiredOption("--jwks <file>", JWKS_HELP, text)
    .action(async (name: string, options: OutputOptions & { jwks: string }, command: Command) => {
      const jwks = await readKeys(options.jwks);
      const { rule } = await connectFromFlags(command).federation.updateTrustRule({ name, jwks });
      printDone(RULE, requireField(rule), options, `replaced the keys of trust rule ${name}`);
    });

  addRemoteCommand(
    trust,
    "resume <name>",
    "Resume a rule that stopped when someone who set it up was disabled.",
  ).action(async (name: string, options: OutputOptions, command: Command) => {
    const { rule } = await connectFromFlags(command).federation.updateTrustRule({ name, resume: true });
    printDone(RULE, requireField(rule), options, `trust rule ${name} gives tokens again`);
  });

  addRemoteCommand(trust, "list", "List trust rules.").action(async (options: OutputOptions, command: Command) => {
    printList(RULE, (await connectFromFlags(command).federation.listTrustRules({})).rules, options);
  });

  addConnectionOptions(trust.command("delete <name>"))
    .description("Delete a trust rule, and revoke the tokens that it has given.")
    .action(async (name: string, _options: unknown, command: Command) => {
      const { schedules } = await connectFromFlags(command).federation.deleteTrustRule({ name });
      note(`deleted trust rule ${name}, and revoked its tokens`);
      for (const schedule of schedules)
        note(`its schedule ${schedule} has stopped; take it over with: muster schedule hand-over ${schedule}`);
    });
}

async function create(name: string, options: CreateOptions, command: Command): Promise<void> {
  const { issuer, audience, subject, claim = [], role, pool, workspace, lifetime } = options;
  const wanted = {
    name,
    issuer,
    audience,
    subject,
    claims: Object.fromEntries(claim),
    jwks: options.jwks && (await readKeys(options.jwks)),
    scope: { role: toRole(role), pools: pool, workspaces: workspace },
    lifetime: lifetime === undefined ? undefined : durationFromMs(lifetime),
  };
  const response = await connectFromFlags(command).federation.createTrustRule({ rule: wanted, checkIssuer: true });
  const rule = requireField(response.rule);
  const done = `created trust rule ${name}, which makes a matching job ${describeUserScope(requireField(rule.scope))}`;
  printDone(RULE, rule, options, done);
  if (!response.issuerProblem) return;
  note(`no job can use it yet, since the server cannot get the issuer's keys: ${response.issuerProblem}`);
  note(`delete the rule if --issuer is wrong, or give it the keys with: muster trust set ${name} --jwks FILE`);
}

async function readKeys(file: string): Promise<string> {
  const keys = await readText(file === "-" ? 0 : file);
  if (!keys) throw new UsageError(`${file === "-" ? "stdin" : file} is empty; check --jwks`);
  return keys;
}
