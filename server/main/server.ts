import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Logger } from "pino";
import { withPin } from "../../model/tokens.js";
import { type Certificate, computePin, readCertificate } from "../base/certificate/certificate.js";
import { loadSelfSignedCertificate } from "../base/certificate/self-signed.js";
import { adoptKey, watchKey } from "../base/secrets/binding.js";
import { adoptStorage } from "../base/storage/adopt.js";
import { selectStores } from "../base/storage/catalog.js";
import { findStoreFolder, formatLocation, getDefaultLocation, type StorageLocation } from "../base/storage/location.js";
import { deleteReplica } from "../base/storage/replica-store.js";
import { watchStorage } from "../base/storage/watch.js";
import { adoptAdminToken, createFirstAdminToken, loadOrCreateToken } from "../features/admin/server-tokens.js";
import { suspendOtherIssuers } from "../features/sso/issuer-change.js";
import type { PlatformContext } from "../platform/context.js";
import { Notifier } from "../platform/db/notifier.js";
import { type DatabaseLocation, openDatabase } from "../platform/db/open.js";
import { findSocketPaths } from "../platform/db/socket-paths.js";
import { Disk } from "../platform/disk/disk.js";
import { Loops } from "../platform/loops.js";
import type { Settings } from "../platform/settings.js";
import type { ServerContext } from "../transport/api/context.js";
import { buildServerUrls } from "../transport/http/addresses.js";
import { serveApp } from "../transport/http/app.js";
import { type ListenAddress, Listener } from "../transport/http/listener.js";
import { limitConnections } from "../transport/http/open-files.js";
import { startBackgroundLoops } from "./background-loops.js";
import { BuiltInAgent } from "./built-in-agent.js";
import { createContext } from "./context.js";
import { ShutdownSteps, STOP_STEP_TIMEOUT_MS } from "./shutdown.js";

export interface ServerOptions {
  listen: ListenAddress;
  database: DatabaseLocation;
  /** Undefined for the default. */
  storage?: StorageLocation;
  /** The files from which a bucket's credentials would be read. */
  bucketCredentialFiles: string[];
  settings: Omit<Settings, "pin">;
  basePath: string;
  tls?: { certFile: string; keyFile: string } | "self-signed";
  /** The admin token is the operator's own string, is made on the first start, or is kept in a folder for `muster dev`. */
  adminToken: { given: string } | { onFirstStart(token: string): void } | { keptIn: string };
  builtInAgent?: { argv: string[]; dataDir: string };
  log: Logger;
}

export interface Server {
  /** The URL by which this machine reaches the server. */
  url: string;
  /** The admin token, if it was given or is kept. */
  token: string | undefined;
  /** The folders that hold logs and files, and the credentials of such buckets, which jobs must not see. */
  storagePaths: string[];
  stop(): Promise<void>;
}

export async function startServer(options: ServerOptions): Promise<Server> {
  const shutdown = new ShutdownSteps(options.log);
  try {
    return { ...(await start(options, shutdown)), stop: () => shutdown.run() };
  } catch (error) {
    await shutdown.run();
    throw error;
  }
}

async function start(options: ServerOptions, shutdown: ShutdownSteps): Promise<Omit<Server, "stop">> {
  const { adminToken, basePath, builtInAgent, log } = options;
  const opened = await openPlatform(options, shutdown);
  const { db } = opened;
  await adoptKey(opened);
  const replicaId = randomUUID();
  const { storage, storagePaths } = await openStorage(opened, options, replicaId);
  shutdown.addWithTimeout(() => deleteReplica(db, replicaId));
  const privatePaths = [...(opened.settings.privatePaths ?? []), ...storagePaths];
  const platform = { ...opened, storage, settings: { ...opened.settings, privatePaths } };
  if ("given" in adminToken) {
    const isValid = await adoptAdminToken(db, adminToken.given);
    if (!isValid) log.warn("--admin-token has been revoked, and stays so; give a new one");
  }

  const certificate = await loadCertificate(platform, options);
  // The built-in agent and `muster dev` dial an address that the certificate may not name, so their tokens always pin it.
  const ownPin = certificate && computePin(certificate);
  const pin = options.tls === "self-signed" ? ownPin : undefined;
  if (pin)
    log.info(
      `serving a self-signed certificate; a token that lacks its fingerprint needs ${withPin("", pin)} at its end`,
    );

  // The port is bound before the context is made, since the settings include URLs with the port that the system picked.
  const listener = new Listener(certificate);
  limitConnections(listener.server, log);
  const address = { ...options.listen, port: await listener.listen(options.listen) };
  const closing = new AbortController();
  shutdown.addWithTimeout(() => {
    closing.abort(new ConnectError("the server is shutting down", Code.Unavailable));
    return listener.close(STOP_STEP_TIMEOUT_MS / 2);
  });
  const urls = buildServerUrls(certificate ? "https" : "http", address, basePath);
  const { publicUrl = urls.publicUrl, advertiseUrl = urls.advertiseUrl } = platform.settings;
  const context = createContext({ ...platform, settings: { ...platform.settings, pin, publicUrl, advertiseUrl } });

  await suspendOtherIssuers(context);
  const token = await prepareAdminToken(context, options);
  const explainNotReady = startBackgroundWork(context, address, replicaId, shutdown);
  await serveApp(listener, context, { certificate, basePath, explainNotReady, shutdownSignal: closing.signal });

  if (builtInAgent) {
    const agentToken = withPin(await loadOrCreateToken(db, builtInAgent.dataDir, "built-in"), ownPin);
    const hideFlags = privatePaths.map((path) => `--hide=${path}`);
    const argv = [...builtInAgent.argv, ...hideFlags];
    const agent = new BuiltInAgent({ argv, url: urls.url, token: agentToken }, log);
    shutdown.addWithTimeout(() => agent.stop());
  }
  log.info(`listening on ${urls.url}`);
  return { url: urls.url, token: token && withPin(token, ownPin), storagePaths };
}

async function openPlatform(
  { database, settings, log }: ServerOptions,
  shutdown: ShutdownSteps,
): Promise<PlatformContext> {
  const { db, close } = await openDatabase(database, log);
  shutdown.add(close);
  const notifier = new Notifier(db, log);
  notifier.start();
  shutdown.addWithTimeout(() => notifier.stop());
  return {
    db,
    log,
    notifier,
    disk: "dataDir" in database ? new Disk(database.dataDir, log) : undefined,
    settings: { ...settings, privatePaths: [...(settings.privatePaths ?? []), ...findSocketPaths(db)] },
  };
}

async function openStorage(platform: PlatformContext, options: ServerOptions, replicaId: string) {
  const { db, log } = platform;
  const dataDir = platform.disk?.folder;
  const wanted = options.storage ?? getDefaultLocation(dataDir);
  const storage = await adoptStorage(db, { wanted, dataDir, log, replicaId });
  const stores = await selectStores(db);
  log.info(`keeping logs and files in ${formatLocation(wanted, dataDir)}`);
  for (const store of stores.filter(({ isCurrent }) => !isCurrent))
    log.info(`moving those of ${store.id} in ${formatLocation(store, dataDir)} there`);
  // An earlier store has logs and files too, until they have been moved.
  const storagePaths = stores.flatMap((store) => findStoreFolder(store, dataDir) ?? options.bucketCredentialFiles);
  return { storage, storagePaths };
}

async function loadCertificate(platform: PlatformContext, { tls }: ServerOptions): Promise<Certificate | undefined> {
  if (tls === "self-signed") return loadSelfSignedCertificate(platform);
  return tls && readCertificate(tls.certFile, tls.keyFile);
}

/**
 * Returns the admin token if it was given or is kept. A first token is shown only once, so this must wait until the port
 * is bound: a start that then fails would lose it.
 */
async function prepareAdminToken({ db, settings }: ServerContext, { adminToken }: ServerOptions) {
  if ("given" in adminToken) return adminToken.given;
  if ("keptIn" in adminToken) return loadOrCreateToken(db, adminToken.keptIn, "dev");
  await createFirstAdminToken(db, (token) => adminToken.onFirstStart(withPin(token, settings.pin)));
  return undefined;
}

/** Returns a function that tells why the server is not ready, if it is not. */
function startBackgroundWork(
  context: ServerContext,
  { host, port }: ListenAddress,
  replicaId: string,
  shutdown: ShutdownSteps,
) {
  const loops = new Loops(context);
  const leadership = startBackgroundLoops(context, loops, `${hostname()} ${host}:${port}`);
  const findKeyProblem = watchKey(context, loops);
  const findStorageProblem = watchStorage(context, loops, replicaId);
  shutdown.addWithTimeout(async () => {
    await loops.stop();
    await leadership.resign();
    context.notifier.send("leader");
  });
  return () => loops.findProblem() ?? findKeyProblem() ?? findStorageProblem();
}
