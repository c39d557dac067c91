import { chmodSync, existsSync, mkdirSync, rmSync, statSync } from "node:fs";
import { resolve } from "node:path";
import { openFolders, WORK } from "../attempts/folders.js";
import { findAccount } from "./account.js";
import type { EngineName } from "./container/engine.js";
import type { Executor } from "./executor.js";
import { jobUserExecutor } from "./job-user.js";
import { processExecutor } from "./process.js";
import { pathFolders, tryStep } from "./programs.js";
import { sandboxExecutor } from "./sandbox.js";

export interface IsolationOptions {
  sandbox: boolean;
  /** What else a sandbox shows. */
  sandboxRead: string[];
  jobUser: string | undefined;
  containerEngine: EngineName | undefined;
  /** The file that the agent's token came from. */
  tokenFile: string | undefined;
  /** Where Muster keeps data and logins on this machine, besides the agent's own folder. */
  privatePaths: string[];
}

/** Makes the executor that the owner asked for, and refuses one that does not work. To be called in the data folder. */
export function chooseExecutor(options: IsolationOptions, agentHome: string): Executor {
  const { sandbox, sandboxRead, jobUser, tokenFile, privatePaths } = options;
  if (!sandbox && jobUser === undefined) return processExecutor;
  if (process.platform !== "linux")
    throw new Error(
      `${sandbox ? "--sandbox" : "--job-user"} works only on Linux; run the agent as a user of its own instead`,
    );
  const account = jobUser === undefined ? undefined : findAccount(jobUser);
  openFolders();
  if (account && !sandbox) return checkedJobUser(jobUserExecutor(account), tokenFile);

  const missing = sandboxRead.find((path) => !existsSync(path));
  if (missing) throw new Error(`--sandbox-read ${missing} does not exist; name a file or a folder`);
  if (sandboxRead.includes("/")) throw new Error("--sandbox-read / would show everything; name what jobs need");
  const hidden = [resolve("."), agentHome, ...privatePaths, ...(tokenFile ? [tokenFile] : [])];
  const executor = sandboxExecutor({ home: account?.home ?? agentHome, shown: sandboxRead, hidden }, account);
  const failure = tryOut(executor, "true");
  if (!failure) return executor;
  const remedy = "install bubblewrap 0.5 or later (apt install bubblewrap), and let this user create namespaces";
  throw new Error(`--sandbox does not work here (${failure}); ${remedy}`);
}

function checkedJobUser(executor: Executor, tokenFile: string | undefined): Executor {
  // Its jobs pass through these, and everything else in them is the agent's alone.
  for (const folder of [".", WORK]) chmodSync(folder, statSync(folder).mode | 0o011);
  const failure = tryOut(executor, "true");
  if (failure)
    throw new Error(`--job-user does not work here (${failure}); choose a --data-dir that the account can reach`);
  if (tokenFile && tryOut(executor, 'test ! -r "$0"', tokenFile))
    throw new Error(`--job-user could read the agent's token in ${tokenFile}; make that file root's, with mode 600`);
  // With a folder on it that the account may not enter, every missing program would be "not executable".
  const PATH = pathFolders()
    .filter((folder) => !tryOut(executor, 'test -x "$0"', folder))
    .join(":");
  return { ...executor, environment: { ...executor.environment, ...(PATH && { PATH }) } };
}

/** Runs a line of shell as a job would, and returns what went wrong, if anything did. */
function tryOut({ wrap }: Executor, ...script: string[]): string | undefined {
  const folder = resolve(WORK, "trial");
  mkdirSync(folder, { recursive: true });
  try {
    chmodSync(folder, 0o755);
    const step = { argv: ["/bin/sh", "-c", ...script], cwd: folder, env: { HOME: folder } };
    return tryStep(wrap(step, { folder, temp: folder, readable: [] }));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
