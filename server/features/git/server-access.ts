// How the server's git reaches a repository for a user. It has only the job's secret, and none of the server's own
// keys, logins or settings.
import { randomUUID } from "node:crypto";
import type { LookupAddress } from "node:dns";
import { open, rm } from "node:fs/promises";
import { isIP } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { getProxyForUrl } from "proxy-from-env";
import { buildHttpLogin, buildSshCommand, readSshLogin } from "../../../model/git/credentials.js";
import { createUnreadableError } from "../../../model/git/failures.js";
import { ALLOWED_PROTOCOLS, isHttpUrl, readHost } from "../../../model/git/source.js";
import { abortable } from "../../../model/waiting.js";
import type { GitSource } from "../../../proto/gen/muster/v1/job_pb.js";
import { isLinkLocal } from "../../platform/network/link-local.js";
import { LOOKUP_BEFORE_PROXY_MS, resolveHost } from "../../platform/network/lookups.js";

export interface GitAccess {
  /** These go before git's subcommand. */
  options: string[];
  /** All of git's variables. */
  env: Record<string, string | undefined>;
}

type Source = Pick<GitSource, "url" | "secret">;

const LOOKUP_MS = 10_000;
const PASSED_VARIABLES = /^(PATH|(https?|no|all)_proxy|SSL_CERT_(FILE|DIR)|GIT_SSL_CA(INFO|PATH))$/i;
// A redirect could lead to an address that was not checked, and an empty login would be the server's Kerberos ticket.
const HTTP_OPTIONS = ["-c", "http.followRedirects=false", "-c", "http.emptyAuth=false"];
const SSH_OPTIONS = [
  // Otherwise ssh would offer the server's own keys whenever it cannot open the job's.
  "IdentityFile=none",
  // The server is what vouches for a commit, so it never trusts a host's key at first sight.
  "StrictHostKeyChecking=yes",
  "UpdateHostKeys=no",
  "UserKnownHostsFile=$MUSTER_GIT_HOSTS_FILE ~/.ssh/known_hosts",
];

/** Throws if the secret does not suit the URL, or the host is one that users may not have the server reach. */
export async function withGitAccess<Result>(
  source: Source,
  secretValue: Uint8Array | undefined,
  use: (access: GitAccess) => Promise<Result>,
): Promise<Result> {
  const env = {
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => PASSED_VARIABLES.test(name))),
    // No file can be below this home, so there is neither a .gitconfig nor a .netrc.
    HOME: "/dev/null",
    LC_ALL: "C",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_TERMINAL_PROMPT: "0",
    GIT_ALLOW_PROTOCOL: ALLOWED_PROTOCOLS,
  };
  const addresses = await findAllowedAddresses(source);
  if (isHttpUrl(source.url)) {
    const login = secretValue && buildHttpLogin(source, secretValue);
    const options = [...HTTP_OPTIONS, ...pinAddresses(source.url, addresses), ...(login?.options ?? [])];
    return use({ options, env: { ...env, ...login?.env } });
  }
  const { key, knownHosts } = readSshLogin(source, secretValue ?? new Uint8Array());
  const command = `${buildSshCommand([...SSH_OPTIONS, ...pinSshAddress(source.url, addresses)])} -F /dev/null`;
  return withPrivateFile(key, (keyFile) =>
    withPrivateFile(knownHosts, (hostsFile) => {
      const files = { MUSTER_GIT_KEY_FILE: keyFile, MUSTER_GIT_HOSTS_FILE: hostsFile };
      return use({ options: [], env: { ...env, ...files, GIT_SSH_COMMAND: command, GIT_SSH_VARIANT: "ssh" } });
    }),
  );
}

/** Finds none only for a host behind a proxy, which resolves the name itself. */
async function findAllowedAddresses(source: Source): Promise<LookupAddress[]> {
  const host = readHost(source.url);
  const isProxied = isHttpUrl(source.url) && getProxyForUrl(source.url) !== "";
  const limit = AbortSignal.timeout(isProxied ? LOOKUP_BEFORE_PROXY_MS : LOOKUP_MS);
  const found = await abortable(resolveHost(host, { all: true }), limit).catch(() => []);
  // Git would ask again, and use an answer that nobody has checked.
  if (found.length === 0 && !isProxied) throw createUnreadableError(source, `it finds no address for ${host}`);
  if (found.some(({ address }) => isLinkLocal(address)))
    throw new Error(`${host} is a link-local address, which a repository may not have; use another`);
  return found;
}

/** Returns the options that keep git to these addresses. */
function pinAddresses(url: string, found: LookupAddress[]): string[] {
  const host = readHost(url);
  if (found.length === 0 || isIP(host)) return [];
  const { port, protocol } = new URL(url);
  const addresses = found.map(({ address, family }) => (family === 6 ? `[${address}]` : address));
  return ["-c", `http.curloptResolve=${host}:${port || (protocol === "https:" ? 443 : 80)}:${addresses.join(",")}`];
}

/** Returns the options that keep ssh to one of these addresses. It still finds the host's key under the host's name. */
function pinSshAddress(url: string, found: LookupAddress[]): string[] {
  const host = readHost(url);
  const chosen = found.find(({ family }) => family === 4) ?? found[0];
  if (!chosen || isIP(host)) return [];
  const [, port = "22"] = /^ssh:\/\/[^/]*:(\d+)\//i.exec(url) ?? [];
  return [`HostName=${chosen.address}`, `HostKeyAlias=${port === "22" ? host : `[${host}]:${port}`}`];
}

/**
 * The built-in agent's jobs share the server's user and its /tmp. So on Linux the file loses its name before it is
 * written, and is reached through the server's process, which they cannot see.
 */
async function withPrivateFile<Result>(content: string, use: (path: string) => Promise<Result>): Promise<Result> {
  const path = join(tmpdir(), `.muster-${randomUUID()}`);
  const file = await open(path, "wx", 0o600);
  try {
    const isNameless = process.platform === "linux";
    if (isNameless) await rm(path);
    await file.writeFile(content);
    return await use(isNameless ? `/proc/${process.pid}/fd/${file.fd}` : path);
  } finally {
    await Promise.all([file.close(), rm(path, { force: true })]);
  }
}
