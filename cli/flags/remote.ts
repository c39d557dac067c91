import { type Command, Option } from "commander";
import type { ConnectOptions, JobClient } from "../../client/job-client.js";
import { getErrorMessage } from "../../model/errors.js";
import { note, showStacks } from "../terminal/failure.js";
import { readCaCert } from "./files.js";
import { readFlag } from "./settings.js";
import { LOG_LEVELS, nonEmpty, oneOf, path, url } from "./values.js";

export interface OutputOptions {
  json?: boolean;
}

const RETRY_MS = 2000;
const CONNECTION_GROUP = "Connection:";

const OIDC_VARIABLES = ["MUSTER_OIDC_TOKEN", "MUSTER_OIDC_TOKEN_FILE", "ACTIONS_ID_TOKEN_REQUEST_URL"];

const caCerts = new WeakMap<Command, string>();
const exchanges = new WeakMap<Command, { token?: string; error?: unknown }>();

export function addConnectionOptions(command: Command): Command {
  const options = [
    new Option("--url <url>", "the server [MUSTER_URL]").argParser(url),
    new Option("--token <token>", "a user token [MUSTER_TOKEN]").argParser(nonEmpty),
    new Option("--ca-cert <file>", "trust this certificate authority too [MUSTER_CA_CERT]").argParser(path),
    new Option("--log-level <level>", "debug shows retries and stack traces").argParser(oneOf(LOG_LEVELS)),
  ];
  // A command that has a --url of its own takes the server's before the command's name.
  const isFree = ({ long }: Option) => !command.options.some((own) => own.long === long);
  for (const option of options.filter(isFree)) command.addOption(option.helpGroup(CONNECTION_GROUP));
  return command;
}

export function isConnectionOption(option: Option): boolean {
  return option.helpGroupHeading === CONNECTION_GROUP;
}

/** Adds a command that calls the server, and can print its result as JSON. */
export function addRemoteCommand(parent: Command, usage: string, description: string): Command {
  return addConnectionOptions(parent.command(usage).description(description).option("--json", "print Protobuf JSON"));
}

/** Connects with the URL, token and certificate authority that the command's flags give. */
export function connectWith<Client extends JobClient>(
  connect: (options: ConnectOptions) => Client,
  command: Command,
  { retryForMs = RETRY_MS, ...given }: ConnectOptions = {},
): Client {
  const isDebug = readFlag(command, "logLevel") === "debug";
  if (isDebug) showStacks();
  return connect({
    url: readFlag(command, "url"),
    token: readToken(command),
    caCert: readCaCertFlag(command),
    retryForMs,
    ...given,
    onRetry(error, inDoubt) {
      if (isDebug) note(`trying again: ${getErrorMessage(error)}`);
      given.onRetry?.(error, inDoubt);
    },
  });
}

/** Runs before every command's action, so that the action can connect without waiting for a file or a token. */
export async function prepareConnection(command: Command): Promise<void> {
  await loadCaCert(command);
  const takesToken = command.options.some((option) => option.long === "--token" && isConnectionOption(option));
  const hasToken = readFlag(command, "token") ?? process.env.MUSTER_TOKEN;
  if (!takesToken || hasToken || !OIDC_VARIABLES.some((name) => process.env[name])) return;
  const { obtainRenewedToken } = await import("./oidc.js");
  try {
    const token = await obtainRenewedToken({ url: readFlag(command, "url"), caCert: readCaCertFlag(command) });
    exchanges.set(command, { token });
  } catch (error) {
    // It is thrown once the command connects, which it may never do, and has by then chosen its exit code for failures.
    exchanges.set(command, { error });
  }
}

/** Returns the token from --token, or the one that an OIDC token was traded for. */
export function readToken(command: Command): string | undefined {
  const { token, error } = exchanges.get(command) ?? {};
  if (error) throw error;
  return token ?? readFlag(command, "token");
}

async function loadCaCert(command: Command): Promise<void> {
  const file = readFlag(command, "caCert") ?? process.env.MUSTER_CA_CERT;
  if (file && command.options.some(({ long }) => long === "--ca-cert")) caCerts.set(command, await readCaCert(file));
}

export function readCaCertFlag(command: Command): string | undefined {
  return caCerts.get(command);
}
