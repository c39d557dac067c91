// Finds out, once when the agent starts, which isolations work on this machine, by running a command under each.
import { chmodSync, existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { execaSync } from "execa";
import { getErrorMessage } from "../../../model/errors.js";
import { isWithin } from "../../../model/paths.js";
import { printable, truncate } from "../../../model/text.js";
import { KEPT, openFolders, WORK } from "../../data-folder/layout.js";
import type { Step } from "../../supervisor/common/protocol.js";
import { listPathFolders } from "../../system/programs.js";
import type { JobAccount } from "../common/executor.js";
import { findAccount } from "./account.js";
import { createDefaultIsolation, createReadOnlyIsolation } from "./isolated.js";
import { type Isolation, NO_ISOLATION } from "./isolation.js";
import { createJobUserIsolation } from "./job-user.js";
import { createSandboxIsolation } from "./sandbox.js";

export interface IsolationOptions {
  noIsolation?: boolean;
  sandbox: boolean;
  /** The paths that a sandbox shows besides the system's own. */
  sandboxRead: string[];
  jobUser: string | undefined;
  /** The file that the agent's token came from. */
  tokenFile: string | undefined;
  /** Where Muster keeps data and logins on this machine by default. */
  defaultFolders?: string[];
  /** Other files and folders that no job may see, besides the agent's own. They need not exist. */
  privatePaths: string[];
  /** Where the servers and agents of this user record their private paths. */
  recordsFolder?: string;
}

/** The isolations of one agent. A job that needs one that is undefined must not run. */
export interface AvailableIsolations {
  /** For most jobs. */
  standard: Isolation | undefined;
  /** For a plan by anyone below operator. */
  strict: Isolation | undefined;
  /** For an admin's job that may run unisolated. It is undefined if the agent's owner confines every job. */
  none: Isolation | undefined;
  /** Why bubblewrap cannot isolate jobs here, if it was wanted. */
  failure?: string;
}

const TRIAL_TIMEOUT_MS = 30_000;

/** Must be called in the data folder. Throws if a flag does not work, but not if only the default does not. */
export function setUpIsolations(options: IsolationOptions, agentHome: string): AvailableIsolations {
  const { noIsolation, sandbox, jobUser } = options;
  if (noIsolation) return { standard: undefined, strict: undefined, none: NO_ISOLATION };
  openFolders();
  if ((sandbox || jobUser !== undefined) && process.platform !== "linux") {
    const flag = sandbox ? "--sandbox" : "--job-user";
    throw new Error(`${flag} works only on Linux; run the agent as a user of its own instead`);
  }
  const account = jobUser === undefined ? undefined : findAccount(jobUser);
  if (sandbox) {
    const isolation = setUpSandbox(options, account, agentHome);
    return { standard: isolation, strict: isolation, none: undefined };
  }
  if (!account) return { ...tryBubblewrap(NO_ISOLATION, options, agentHome), none: NO_ISOLATION };
  const accountOnly = setUpJobUser(account, options.tokenFile);
  const { standard = accountOnly, strict, failure } = tryBubblewrap(accountOnly, options, agentHome);
  return { standard, strict, failure, none: undefined };
}

/** Adds bubblewrap to `base`, if it works. */
function tryBubblewrap(
  base: Isolation,
  options: IsolationOptions,
  agentHome: string,
): Omit<AvailableIsolations, "none"> {
  const fail = (failure: string) => ({ standard: undefined, strict: undefined, failure });
  if (process.platform !== "linux") return fail("isolation works only on Linux");
  const privatePaths = {
    hidden: listOwnPrivatePaths(options),
    expected: options.defaultFolders ?? [],
    recordsFolder: options.recordsFolder,
    home: base.account?.home ?? agentHome,
  };
  try {
    const standard = createDefaultIsolation(base, privatePaths);
    const dataFolder = resolve(".");
    if (!standard.findHiddenPaths?.().some((path) => isWithin(dataFolder, path)))
      return fail(`${dataFolder} cannot be hidden; give it a --data-dir of its own`);
    const failure = runTrial(standard, "true");
    if (failure) return fail(`${failure}; install bubblewrap 0.5 or later, and let this user create namespaces`);
    return { standard, strict: createReadOnlyIsolation(base, privatePaths) };
  } catch (error) {
    return fail(getErrorMessage(error));
  }
}

function setUpSandbox(options: IsolationOptions, account: JobAccount | undefined, agentHome: string): Isolation {
  const { sandboxRead, recordsFolder } = options;
  const missing = sandboxRead.find((path) => !existsSync(path));
  if (missing) throw new Error(`--sandbox-read ${missing} does not exist; name a file or a folder`);
  if (sandboxRead.includes("/")) throw new Error("--sandbox-read / would show everything; name what jobs need");
  const hidden = [agentHome, ...listOwnPrivatePaths(options)];
  const home = account?.home ?? agentHome;
  const isolation = createSandboxIsolation({ home, shown: sandboxRead, hidden, recordsFolder }, account);
  const failure = runTrial(isolation, "true");
  if (!failure) return isolation;
  const remedy = "install bubblewrap 0.5 or later (apt install bubblewrap), and let this user create namespaces";
  throw new Error(`--sandbox does not work here (${failure}); ${remedy}`);
}

function setUpJobUser(account: JobAccount, tokenFile: string | undefined): Isolation {
  const isolation = createJobUserIsolation(account);
  // The account must pass through these folders to reach a job's own. Everything else in them stays closed to it.
  for (const folder of [".", WORK]) chmodSync(folder, statSync(folder).mode | 0o011);
  const failure = runTrial(isolation, "true");
  if (failure)
    throw new Error(`--job-user does not work here (${failure}); choose a --data-dir that the account can reach`);
  const mayReadToken = tokenFile !== undefined && runTrial(isolation, 'test ! -r "$0"', tokenFile) !== undefined;
  if (mayReadToken)
    throw new Error(`--job-user could read the agent's token in ${tokenFile}; make that file root's, with mode 600`);
  // If the PATH had a folder that the account may not enter, every missing program would be "not executable".
  const PATH = listPathFolders()
    .filter((folder) => runTrial(isolation, 'test -x "$0"', folder) === undefined)
    .join(":");
  return { ...isolation, environment: { ...isolation.environment, ...(PATH && { PATH }) } };
}

export function listOwnPrivatePaths(options: IsolationOptions): string[] {
  const { defaultFolders = [], privatePaths, tokenFile, recordsFolder } = options;
  // The two inner folders are listed too, because either may be a link to another disk.
  const dataFolders = [".", WORK, KEPT].map((folder) => resolve(folder));
  const optional = [tokenFile, recordsFolder].flatMap((path) => path ?? []);
  return [...dataFolders, ...defaultFolders, ...privatePaths, ...optional];
}

/** Runs a line of shell as a job would be run. Returns what went wrong, or undefined if it exited 0. */
function runTrial({ wrap }: Isolation, script: string, ...args: string[]): string | undefined {
  const folder = resolve(WORK, "trial");
  mkdirSync(folder, { recursive: true });
  try {
    chmodSync(folder, 0o755);
    const command = { argv: ["/bin/sh", "-c", script, ...args], cwd: folder, env: { HOME: folder } };
    return runStep(wrap(command, { root: folder, folder, temp: folder, readable: [] }));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

function runStep({ argv: [program = "", ...args], cwd, env }: Step): string | undefined {
  const result = execaSync(program, args, { cwd, env, extendEnv: false, timeout: TRIAL_TIMEOUT_MS, reject: false });
  if (!result.failed) return undefined;
  const { cause, stderr = "", signal, exitCode } = result;
  if (cause) return getErrorMessage(cause);
  const [firstLine] = stderr.trim().split("\n");
  return truncate(printable(firstLine || `it ended with ${signal ?? `code ${exitCode}`}`), 300);
}
