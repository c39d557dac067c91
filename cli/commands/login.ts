import { isatty } from "node:tty";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { UNTRUSTED } from "../../client/connection/retry.js";
import { type Endpoint, normalizeUrl } from "../../client/connection/transport.js";
import { getLoginFile, saveLogin } from "../../client/login.js";
import { getErrorCode } from "../../model/errors.js";
import { describeNoRights } from "../../model/login.js";
import { connectFromFlags } from "../flags/connect.js";
import { readText } from "../flags/files.js";
import { readCaCertFlag } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { url } from "../flags/values.js";
import { logInWithBrowser } from "../login/browser.js";
import { logInWithCode } from "../login/code.js";
import { formatRights } from "../output/caller.js";
import { note, UsageError } from "../terminal/failure.js";
import { askSecret } from "../terminal/prompts.js";

interface LoginOptions {
  tls: boolean;
  browser: boolean;
  withToken?: boolean;
}

/** The calls of a login need no token, but a connection sends one. */
const NO_TOKEN = "none";
const SLOW_PIPE_MS = 5000;

export function addLoginCommand(program: Command): void {
  program
    .command("login")
    .description(
      "Log in for later commands: in a browser if the server has single sign-on, or with a token that you type or pipe in.",
    )
    .argument("<url>", "the server", url)
    .option("--no-browser", "print a code to type on another device, as a machine with no browser does")
    .option("--with-token", "ask for a token even if there is single sign-on")
    .option("--token <token>", "the token, if you can neither type it nor pipe it in")
    .option("--ca-cert <file>", "trust this certificate authority too, and save it with the login")
    .option(
      "--no-tls",
      "allow http:// beyond this machine, where the token travels in clear, and save that with the login",
    )
    .action(login);
}

async function login(serverUrl: string, options: LoginOptions, command: Command): Promise<void> {
  const server = { url: serverUrl, caCert: readCaCertFlag(command), noTls: options.tls ? undefined : true };
  const token = readFlag(command, "token") ?? (await obtainToken(server, options, command));
  if (!token) throw new UsageError("there is no token; type it at the prompt, or pipe it in");
  const endpoint = { ...server, token };
  const me = await connectFromFlags(command, endpoint).tokens.whoAmI({});
  if (me.caller.case !== "user") throw new UsageError("that is a job's token; log in with a user's");
  saveLogin(endpoint);
  const rights = formatRights(me.rights) || "with no rights";
  note(`logged in to ${serverUrl} as ${me.userName || me.caller.value.name}, ${rights}; saved in ${getLoginFile()}`);
  if (me.membership && me.rights.length === 0) note(describeNoRights(me.membership));
}

async function obtainToken(server: Omit<Endpoint, "token">, options: LoginOptions, command: Command): Promise<string> {
  const isTerminal = isatty(0);
  const piped = !isTerminal && options.browser ? await readPipedToken() : "";
  if (piped) return piped;
  if (!options.withToken) {
    const muster = connectFromFlags(command, { ...server, token: NO_TOKEN, retryForMs: 0 });
    const dashboardUrl = await findSingleSignOn(muster);
    if (dashboardUrl) {
      const token = options.browser ? await logInWithBrowser(muster, dashboardUrl) : undefined;
      return token ?? logInWithCode(muster, dashboardUrl);
    }
  }
  return isTerminal ? askSecret("Token: ") : readText(0);
}

/** Stdin may be a pipe that nobody writes to, as under `ssh HOST muster login`, and then this would wait in silence. */
async function readPipedToken(): Promise<string> {
  const hint = () => note("waiting for a token on stdin; for single sign-on, add --no-browser");
  const timer = setTimeout(hint, SLOW_PIPE_MS);
  return readText(0).finally(() => clearTimeout(timer));
}

/** Returns the dashboard's URL if people sign in there through an identity provider. */
async function findSingleSignOn(muster: Muster): Promise<string | undefined> {
  try {
    const { issuer, publicUrl } = await muster.tokens.getLoginOptions({});
    return issuer ? normalizeUrl(publicUrl) : undefined;
  } catch (error) {
    if (ConnectError.from(error).code === Code.Unimplemented) return undefined;
    if (getErrorCode(error) !== UNTRUSTED) throw error;
    // A token carries the fingerprint of a self-signed certificate, so it can still work.
    note("the server's certificate is not trusted, so this takes a token; for single sign-on, give --ca-cert");
    return undefined;
  }
}
