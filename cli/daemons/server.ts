import { existsSync, realpathSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { setFlagsFromString } from "node:v8";
import { ignoreErrors } from "../../agent/system/files.js";
import { recordPrivatePaths } from "../../agent/system/recorded-paths.js";
import { getErrorMessage } from "../../model/errors.js";
import { EXIT } from "../../model/exit-codes.js";
import { isLoopback } from "../../model/network.js";
import { getTokenKind, isSendable } from "../../model/tokens.js";
import { KiB } from "../../model/units.js";
import type { ServerOptions } from "../../server/main/server.js";
import { chooseSocketFolder } from "../../server/platform/db/embedded/socket-folder.js";
import type { ListenAddress } from "../../server/transport/http/listener.js";
import type { Setting } from "../flags/settings.js";
import { duration, integer, parser, path, size, url } from "../flags/values.js";
import { note, UsageError } from "../terminal/failure.js";
import { claimFolder, locateRecordsFolder, makeDataFolder } from "./data-folder.js";
import { DATABASE_SETTINGS, getServerFolder } from "./database.js";
import { createLogger, type LogSettings } from "./logger.js";
import { OIDC_SETTINGS, type OidcFlags, toOidcSettings } from "./oidc.js";
import { buildKeySetting, type KeyFlags, toKeySettings } from "./secret-key.js";
import {
  isBucket,
  listBucketCredentialFiles,
  STORAGE_SETTINGS,
  type StorageSettings,
  toStorageLocation,
} from "./storage.js";

interface ServerSettings extends KeyFlags, LogSettings, OidcFlags, StorageSettings {
  listen: ListenAddress;
  adminToken?: string;
  adminTokenFile?: string;
  databaseUrlFile?: string;
  secretKeyFile?: string;
  spareSecretKeyFile?: string;
  concurrency: number;
  heartbeatInterval: number;
  agentTimeout: number;
  tlsCert?: string;
  tlsKey?: string;
  tlsSelfSigned?: boolean;
  noTls?: boolean;
  publicUrl?: string;
  advertiseUrl?: string;
  providersDir?: string;
  basePath?: string;
  retention: number;
  maxLogSize: number;
}

/** What differs between `muster server` and `muster dev`. */
interface ServeOptions {
  /** Where the admin token comes from, when none is given. */
  adminToken(dataDir: string): ServerOptions["adminToken"];
  needsFolder?: boolean;
  onReady?(url: string, token: string, dataDir: string): Promise<void>;
}

const STOP_TIMEOUT_MS = 20_000;
const MAIN = fileURLToPath(new URL("main.cjs", import.meta.url));

const address = parser((text): ListenAddress => {
  const [, bracketed, plain, port] = /^(?:(?:\[([^\]]+)\]|([^:\s]*)):)?(\d{1,5})$/.exec(text.trim()) ?? [];
  if (port === undefined || Number(port) > 65_535) throw new Error("expected HOST:PORT, such as 127.0.0.1:7470");
  return { host: bracketed ?? (plain === "" ? "0.0.0.0" : (plain ?? "127.0.0.1")), port: Number(port) };
});

const adminToken = parser((text) => {
  if (text.length < 32 || !isSendable(text)) throw new Error("expected 32 or more printable ASCII characters");
  if (getTokenKind(text) !== "user") throw new Error("expected a string of your own, and not another kind of token");
  return text;
});

const basePath = parser((text) => {
  const trimmed = `/${text}`.replace(/^\/+/, "/").replace(/\/+$/, "");
  if (!/^(\/[\w~-][\w.~-]*)*$/.test(trimmed)) throw new Error("expected a path such as /muster");
  return trimmed;
});

export const SERVER_SETTINGS: Setting<unknown>[] = [
  { flags: "--listen <host:port>", help: "where to serve", parse: address, fallback: "127.0.0.1:7470" },
  ...DATABASE_SETTINGS,
  ...STORAGE_SETTINGS,
  { flags: "--admin-token <token>", help: "the admin token, 32 characters or more", parse: adminToken, secret: true },
  buildKeySetting("--secret-key", "encrypts secrets and Terraform's data; by default made in the data folder"),
  buildKeySetting("--spare-secret-key", "another key to accept, while replicas move to it"),
  {
    flags: "--concurrency <n>",
    help: "slots of the built-in agent, or 0 for none",
    parse: integer(0, 10_000),
    fallback: "0",
  },
  {
    flags: "--heartbeat-interval <duration>",
    help: "how often agents report",
    parse: duration(50, 1),
    fallback: "10s",
  },
  {
    flags: "--agent-timeout <duration>",
    help: "silence after which an agent's jobs are lost",
    parse: duration(150, 365),
    fallback: "5m",
  },
  { flags: "--tls-cert <file>", help: "serve TLS with this PEM certificate and its chain", parse: path },
  { flags: "--tls-key <file>", help: "the certificate's key", parse: path },
  { flags: "--tls-self-signed", help: "serve TLS with a certificate that tokens carry the fingerprint of" },
  { flags: "--no-tls", help: "listen beyond this machine without TLS, where tokens and secrets travel in clear" },
  {
    flags: "--public-url <url>",
    help: "how users reach the server, for identities, single sign-on and suggested commands",
    parse: url,
  },
  ...OIDC_SETTINGS,
  { flags: "--advertise-url <url>", help: "how other replicas reach this one, to relay tunnels", parse: url },
  { flags: "--providers-dir <dir>", help: "the programs that pools may make their machines with", parse: path },
  { flags: "--base-path <path>", help: "serve under this prefix too", parse: basePath },
  {
    flags: "--retention <duration>",
    help: "how long ended jobs and errored agents are kept",
    parse: duration(1000, 36_500),
    fallback: "30d",
  },
  { flags: "--max-log-size <size>", help: "output kept of each attempt", parse: size(KiB), fallback: "256Mi" },
];

/** Runs a server until SIGTERM or SIGINT. */
export async function serve(settings: ServerSettings, options: ServeOptions): Promise<void> {
  const { databaseUrl, concurrency, heartbeatInterval, agentTimeout, logLevel, logFormat } = settings;
  if (agentTimeout < 3 * heartbeatInterval) {
    throw new UsageError(
      "--agent-timeout must be at least three times --heartbeat-interval; raise one, or lower the other",
    );
  }
  const tls = readTlsOptions(settings);
  if (!tls) requireConsentToClearText(settings);
  const oidc = toOidcSettings(settings);
  const storage = toStorageLocation(settings);
  const storageFolders = storage && !isBucket(storage.location) ? [storage.location] : [];
  const log = await createLogger(settings);
  // Listening from the start means that a signal during start-up still stops PostgreSQL in good order.
  const signalled = new Promise<string>((resolve) => {
    for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"]) process.on(signal, resolve);
  });
  void signalled.then(() => setTimeout(exitAfterStopTimeout, STOP_TIMEOUT_MS));
  const dataDir = getServerFolder(settings);
  // Paths may be relative, and claiming the folder moves the process there.
  const bucketCredentialFiles = listBucketCredentialFiles();
  const privatePaths = [
    dataDir,
    ...storageFolders,
    ...(isBucket(storage?.location) ? bucketCredentialFiles : []),
    ...listCredentialFiles(settings),
  ];
  const recordsFolder = locateRecordsFolder();
  // A replica that keeps nothing on disk takes no folder, so several can run side by side.
  if (!databaseUrl || concurrency > 0 || options.needsFolder) await claimFolder(dataDir);
  // Only a folder that exists can be hidden from jobs, so it is made before a key or a token is written to it.
  // If it cannot be made, whatever writes there reports that.
  if (!settings.secretKey || !settings.adminToken) ignoreErrors(() => makeDataFolder(dataDir));
  for (const folder of storageFolders) ignoreErrors(() => makeDataFolder(folder));
  recordPrivatePaths(recordsFolder, privatePaths);

  const agentFlags = {
    concurrency,
    name: "built-in",
    "data-dir": join(dataDir, "agent"),
    "log-level": logLevel,
    "log-format": logFormat,
  };
  const argv = [
    process.execPath,
    MAIN,
    "agent",
    ...Object.entries(agentFlags).map(([flag, value]) => `--${flag}=${value}`),
  ];
  const { startServer } = await import("../../server/main/server.js");
  // V8 counts buffers against the heap's room to grow, so by default every few log pages would cause a full collection.
  setFlagsFromString("--heap-growing-percent=300");
  const server = await startServer({
    listen: settings.listen,
    tls,
    basePath: settings.basePath ?? "",
    database: databaseUrl ? { url: databaseUrl } : { dataDir, use: "owned" },
    storage,
    bucketCredentialFiles,
    adminToken: settings.adminToken ? { given: settings.adminToken } : options.adminToken(dataDir),
    builtInAgent: concurrency > 0 ? { argv, dataDir } : undefined,
    settings: {
      heartbeatMs: heartbeatInterval,
      agentTimeoutMs: agentTimeout,
      retentionMs: settings.retention,
      maxLogBytes: settings.maxLogSize,
      publicUrl: settings.publicUrl,
      advertiseUrl: settings.advertiseUrl,
      mirrorsDir: join(dataDir, "mirrors"),
      providersDir: settings.providersDir,
      privatePaths,
      oidc,
      ...toKeySettings(settings),
    },
    log,
  });
  // The socket's folder exists only now, and it may lie outside the data folder.
  if (!databaseUrl) recordPrivatePaths(recordsFolder, [chooseSocketFolder(dataDir)]);
  recordPrivatePaths(recordsFolder, server.storagePaths);
  options.onReady?.(server.url, server.token ?? "", dataDir).catch((error) => log.error(getErrorMessage(error)));
  log.info(`stopping, on ${await signalled}`);
  await server.stop();
}

function listCredentialFiles(settings: ServerSettings): string[] {
  const { adminTokenFile, databaseUrlFile, secretKeyFile, spareSecretKeyFile, oidcClientSecretFile, tlsKey } = settings;
  // The embedded database needs no password, and jobs may need the file for databases of their own.
  const passwordFile = settings.databaseUrl && (process.env.PGPASSFILE || join(homedir(), ".pgpass"));
  return (
    [adminTokenFile, databaseUrlFile, secretKeyFile, spareSecretKeyFile, oidcClientSecretFile, tlsKey, passwordFile]
      .flatMap((file) => (file ? [resolve(file)] : []))
      // A value that came through a pipe, as from /dev/stdin, is in no file.
      .filter((file) => existsSync(file) && statSync(file).isFile())
      .map((file) => realpathSync(file))
  );
}

function exitAfterStopTimeout(): void {
  note("the server did not stop in time, most likely because its database hangs");
  process.exit(EXIT.failure);
}

/**
 * Refuses to listen beyond loopback without TLS, unless --no-tls allows it or an https public URL shows that a proxy in
 * front has the TLS.
 */
export function requireConsentToClearText(settings: Pick<ServerSettings, "listen" | "noTls" | "publicUrl">): void {
  const { listen, noTls, publicUrl } = settings;
  if (noTls || isLoopback(listen.host) || publicUrl?.startsWith("https:")) return;
  const ways = "add --tls-self-signed, or --tls-cert and --tls-key, or a proxy's https --public-url";
  throw new UsageError(`tokens would reach ${listen.host} in clear; ${ways}, or if that is meant, --no-tls`);
}

function readTlsOptions({ tlsCert, tlsKey, tlsSelfSigned }: ServerSettings): ServerOptions["tls"] {
  if (!tlsCert && !tlsKey) return tlsSelfSigned ? "self-signed" : undefined;
  if (!tlsCert || !tlsKey || tlsSelfSigned)
    throw new UsageError("give both --tls-cert and --tls-key, or only --tls-self-signed");
  return { certFile: tlsCert, keyFile: tlsKey };
}
