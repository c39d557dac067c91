import { existsSync, realpathSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { dirname, resolve } from "node:path";
import { setFlagsFromString } from "node:v8";
import type { Agent } from "../../agent/agent.js";
import type { ExecutorSettings, IsolationOptions } from "../../agent/executors/registry.js";
import type { ShutdownStage } from "../../agent/shutdown.js";
import { recordPrivatePaths } from "../../agent/system/recorded-paths.js";
import { DEFAULT_URL, getLoginFile } from "../../client/login.js";
import { type Mount, parseMountOffers } from "../../model/mounts.js";
import { isClearText } from "../../model/network.js";
import { parsePairs } from "../../model/readers/values.js";
import { parseLabel, parseResource } from "../../model/resources.js";
import { printable } from "../../model/text.js";
import { isSendable } from "../../model/tokens.js";
import { readCaCert, readText } from "../flags/files.js";
import type { Setting } from "../flags/settings.js";
import { distinctPairs, duration, integer, listed, nonEmpty, oneOf, parser, path, size, url } from "../flags/values.js";
import { UsageError } from "../terminal/failure.js";
import { onStopSignal } from "../terminal/signals.js";
import { claimFolder, claimFreeAgentFolder, getDataRoot, locateRecordsFolder } from "./data-folder.js";
import { buildLogSettings, createLogger, type LogSettings } from "./logger.js";

interface AgentSettings extends LogSettings, ExecutorSettings {
  url: string;
  token?: string;
  name?: string;
  concurrency: number;
  dataDir?: string;
  passEnv?: string[];
  debug?: boolean;
  caCert?: string;
  noTls?: boolean;
  once?: boolean;
  idleTimeout?: number;
  drainTimeout?: number;
  minFreeDisk: number;
  cacheSize: number;
  label?: [string, string][];
  resource?: [string, number][];
  hooksDir?: string;
  pauseAfterFailures?: number;
  tokenFile?: string;
  noIsolation?: boolean;
  hide?: string[];
  sandbox?: boolean;
  sandboxRead?: string[];
  jobUser?: string;
  disableExec?: boolean;
  disableForward?: boolean;
  pluginCache?: boolean;
  enginesDir?: string;
  engineMirror?: string;
  engineKey?: string;
}

const token = parser((text) => {
  if (!isSendable(text)) throw new Error("expected a pool token, from: muster token create --agent-pool POOL");
  return text;
});

const name = parser((text) => {
  if (text.length > 200 || printable(nonEmpty(text)) !== text)
    throw new Error("expected up to 200 printable characters");
  return text;
});

/** Splits only at a comma that an absolute path follows. Any other comma is part of a name. */
function parsePathList(text: string, before: string[] = []): string[] {
  return [...before, ...text.split(/,(?=\/)/).map((item) => path(item))];
}

/** Splits only at a comma that another NAME=/ follows. */
function parseMountList(text: string, before?: Map<string, Mount>): Map<string, Mount> {
  return parser((list) => parseMountOffers(list.split(/,(?=\s*[\w-]+=\/)/), before))(text);
}

export const AGENT_SETTINGS: Setting<unknown>[] = [
  { flags: "--url <url>", help: "the server", parse: url, fallback: DEFAULT_URL },
  { flags: "--token <token>", help: "a pool token", parse: token, variable: "MUSTER_AGENT_TOKEN", secret: true },
  { flags: "--name <name>", help: "its name, by default the host's", parse: name },
  { flags: "--concurrency <n>", help: "how many jobs it runs at once", parse: integer(1, 10_000), fallback: "5" },
  { flags: "--data-dir <dir>", help: "its identity and its jobs, by default in the first free folder", parse: path },
  {
    flags: "--pass-env <glob>",
    help: "give jobs these variables of its own; may be repeated",
    parse: listed(nonEmpty),
  },
  { flags: "--debug", help: "put host, version and executor at the top of each job's stderr" },
  { flags: "--ca-cert <file>", help: "trust this certificate authority too", parse: path },
  { flags: "--no-tls", help: "allow an http:// server beyond this machine, where tokens and secrets travel in clear" },
  { flags: "--once", help: "run one job, and exit" },
  { flags: "--idle-timeout <duration>", help: "exit after this long without a job", parse: duration(1, 365) },
  {
    flags: "--drain-timeout <duration>",
    help: "cancel what is left of a drain after this long",
    parse: duration(0, 365),
  },
  { flags: "--min-free-disk <size>", help: "take no work with less free space", parse: size(0), fallback: "100Mi" },
  { flags: "--cache-size <size>", help: "the most that jobs' caches may take", parse: size(0), fallback: "10Gi" },
  {
    flags: "--label <K=V>",
    help: "a label that jobs can require, beside os, arch and name; may be repeated",
    parse: distinctPairs((text) => parsePairs(text, parseLabel)),
  },
  {
    flags: "--resource <K=N>",
    help: "how much it has of something, beside the detected cpu and memory; may be repeated",
    parse: distinctPairs((text) => parsePairs(text, parseResource)),
  },
  { flags: "--hooks-dir <dir>", help: "run its executables before and after around every job", parse: path },
  {
    flags: "--pause-after-failures <n>",
    help: "be paused once this many jobs in a row have failed or timed out",
    parse: integer(0, 1_000_000),
  },
  {
    flags: "--no-isolation",
    help: "run everyone's jobs unisolated, where they can read its token and each other's secrets",
  },
  {
    flags: "--hide <path>",
    help: "keep this file or folder from isolated jobs too; may be repeated",
    parse: parsePathList,
  },
  { flags: "--sandbox", help: "run jobs under bubblewrap, where they can write only to their own folders" },
  { flags: "--sandbox-read <path>", help: "let sandboxed jobs read this too; may be repeated", parse: listed(path) },
  { flags: "--job-user <user>", help: "run jobs as this account; the agent must be root", parse: nonEmpty },
  {
    flags: "--container-engine <docker|podman>",
    help: "take jobs that name an image, and run them with this",
    parse: oneOf(["docker", "podman"]),
  },
  {
    flags: "--mount <NAME=PATH[:ro]>",
    help: "offer this file or folder to containers that ask for it by name; may be repeated",
    parse: parseMountList,
  },
  {
    flags: "--delegated-cgroup",
    help: "its cgroup is its own to divide, so that it can limit jobs; the shipped systemd unit sets this",
  },
  { flags: "--disable-exec", help: 'refuse "muster job exec" in its jobs, and take none from "muster run -i"' },
  { flags: "--disable-forward", help: 'refuse "muster job forward" to its jobs' },
  { flags: "--plugin-cache", help: "keep Terraform providers in the data folder, for later jobs" },
  {
    flags: "--engines-dir <dir>",
    help: "where it installs Terraform and OpenTofu, by default in the data folder",
    parse: path,
  },
  { flags: "--engine-mirror <url>", help: "download Terraform and OpenTofu from here", parse: url },
  {
    flags: "--engine-key <file>",
    help: "trust this OpenPGP public key, in place of the vendors', to sign the engines' checksums",
    parse: path,
  },
  ...buildLogSettings(),
];

export async function runAgent(settings: AgentSettings): Promise<void> {
  const { url, token, concurrency, passEnv = [], debug = false, once = false } = settings;
  if (!token) throw new UsageError("an agent needs --token; get one with: muster token create --agent-pool POOL");
  const isolation = readIsolationOptions(settings);
  if (settings.mount && !settings.containerEngine) throw new UsageError("--mount needs --container-engine");
  const recordsFolder = locateRecordsFolder();
  if (isClearText(url) && !settings.noTls)
    throw new UsageError(
      `tokens and secrets would cross the network in clear; use https://, or if that is meant, --no-tls`,
    );
  const endpoint = {
    url,
    token,
    noTls: settings.noTls,
    caCert: settings.caCert && (await readCaCert(settings.caCert)),
  };
  const engineKey = settings.engineKey && (await readEngineKey(settings.engineKey));
  const log = await createLogger(settings);
  const dataDir = settings.dataDir ? await claimFolder(settings.dataDir) : await claimFreeAgentFolder(url);
  recordPrivatePaths(recordsFolder, isolation.tokenFile ? [dataDir, isolation.tokenFile] : [dataDir]);
  const isTokenExposed = settings.jobUser && !settings.sandbox && process.argv.some((word) => word.includes(token));
  // The title replaces the command line that other users see, and so hides the token.
  if (isTokenExposed) process.title = "muster agent";
  const warnings = [
    process.getuid?.() === 0 &&
      !settings.jobUser &&
      "jobs run as root, as this agent does; use --job-user, or start it as another user",
    isTokenExposed && "jobs can read a --token on the command line of whatever started this agent; use --token-file",
  ];
  const { Agent } = await import("../../agent/agent.js");
  // V8 counts buffers against the heap's room to grow. The agent's heap is so small that, by default, every few log
  // pages would cause a full collection.
  setFlagsFromString("--heap-growing-percent=300");
  const agent = new Agent({
    concurrency,
    dataDir,
    passEnv,
    debug,
    once,
    log,
    isolation: { ...isolation, recordsFolder },
    executorSettings: settings,
    endpoint,
    name: settings.name ?? hostname(),
    labels: Object.fromEntries(settings.label ?? []),
    resources: Object.fromEntries(settings.resource ?? []),
    pauseAfterFailures: settings.pauseAfterFailures ?? 0,
    tunnels: [
      ...(settings.disableExec ? [] : (["exec", "attach"] as const)),
      ...(settings.disableForward ? [] : ["forward" as const]),
    ],
    hooksDir: settings.hooksDir,
    enginesDir: settings.enginesDir,
    engineMirror: settings.engineMirror,
    engineKey,
    pluginCache: settings.pluginCache ?? false,
    minFreeBytes: settings.minFreeDisk,
    cacheBytes: settings.cacheSize,
    idleTimeoutMs: settings.idleTimeout,
    drainTimeoutMs: settings.drainTimeout,
  });
  handleSignals(agent);
  for (const warning of warnings) if (warning) log.warn(warning);
  await agent.run();
}

async function readEngineKey(file: string): Promise<string> {
  const text = await readText(file);
  if (text.includes("-----BEGIN PGP PUBLIC KEY BLOCK-----")) return text;
  throw new UsageError(`${file} holds no armored OpenPGP public key; make one with: gpg --export --armor KEY_ID`);
}

/** Call this before the process moves to its data folder, since paths may be relative. */
function readIsolationOptions(settings: AgentSettings): IsolationOptions {
  const { sandbox = false, sandboxRead = [], jobUser, tokenFile } = settings;
  if (sandboxRead.length > 0 && !sandbox) throw new UsageError("--sandbox-read needs --sandbox");
  if (settings.noIsolation && (sandbox || jobUser))
    throw new UsageError(`--no-isolation does not go with ${sandbox ? "--sandbox" : "--job-user"}`);
  const file = tokenFile ?? process.env.MUSTER_AGENT_TOKEN_FILE;
  // A token that came through a pipe, as from /dev/stdin, is in no file.
  const isFile = file && existsSync(file) && statSync(file).isFile();
  return {
    sandbox,
    sandboxRead,
    jobUser,
    tokenFile: isFile ? locateFile(file) : undefined,
    noIsolation: settings.noIsolation,
    defaultFolders: [getDataRoot(), dirname(getLoginFile())],
    privatePaths: settings.hide ?? [],
  };
}

/**
 * Leaves a symbolic link unresolved, since its target may change between jobs. The exception is a path such as
 * /dev/stdin, which means something else in every process.
 */
function locateFile(file: string): string {
  return /^\/(dev|proc)\//.test(resolve(file)) ? realpathSync(file) : resolve(file);
}

function handleSignals(agent: Agent): void {
  let stage: ShutdownStage | undefined;
  const escalate = (signal: NodeJS.Signals) => {
    // Only signals advance this stage, so a first SIGTERM is a drain even for an agent that the server was draining
    // already.
    if (stage === undefined) stage = signal === "SIGTERM" ? "draining" : "canceling";
    else stage = stage === "draining" ? "canceling" : "killing";
    agent.advance(stage, `it got ${signal}`);
  };
  onStopSignal(escalate);
  process.on("SIGHUP", () => agent.detach());
  // The built-in agent exits when its server does, and the next server's agent adopts the jobs.
  if (process.send) process.on("disconnect", () => agent.detach());
  if (process.send && !process.connected) agent.detach();
}
