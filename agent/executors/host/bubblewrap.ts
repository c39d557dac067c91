import { join, relative } from "node:path";
import { isWithin } from "../../../model/paths.js";
import { escapeEnvironment } from "../../supervisor/common/escaped-environment.js";
import { wrapInInit } from "../../supervisor/common/init.js";
import { PLACEHOLDERS, type ProcessInvocation } from "../../supervisor/common/protocol.js";
import type { HiddenPaths } from "../../system/private-paths.js";
import { findProgram, requireProgram } from "../../system/programs.js";
import { SYSTEM_CALLS } from "../../system/system-calls.js";
import type { DiskAccess, JobAccount, StepWrapper } from "../common/executor.js";
import { buildSwitchUserArgv } from "./account.js";
import { describeCovers } from "./covers.js";
import type { MountLayout } from "./mounts.js";

export interface BubblewrapOptions {
  /** The flag or feature to name in the error for a missing program. */
  neededBy: string;
  /** Where to find the helper programs. They start among the job's files with more rights than the job has. */
  programFolders: string[];
  account: JobAccount | undefined;
  /** The capabilities that a root job keeps, as capabilities(7) names them, in lower case and without the prefix. */
  capabilities: string[];
  /** The layout gives the job a /dev of its own. It then also gets its own host name, System V IPC and cgroup view. */
  hasOwnDevices: boolean;
  /** The paths that stay hidden even if they are made or replaced while a step runs. */
  hiddenPaths: HiddenPaths;
  buildLayout(access: DiskAccess): MountLayout;
}

const EXTRA_NAMESPACE_FLAGS = ["--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"];
// setpriv needs these to switch to the account, and gives them up before any of the job's code runs.
const SWITCH_USER_CAPABILITIES = ["setuid", "setgid"];

/**
 * Runs steps under bubblewrap, with their own processes and mounts, and the machine's network.
 *
 * bubblewrap forks an init process, which forks the step. A stop signal to either of those two would end the step with no
 * clean-up, so the step gets a session of its own. `--new-session` will not do for that: it would move the init process
 * too, and the supervisor must find that one in the first session, because its death kills everything in the sandbox.
 */
export function createBubblewrapWrapper(options: BubblewrapOptions): StepWrapper["wrap"] {
  const { neededBy, programFolders, account, capabilities, hasOwnDevices, hiddenPaths, buildLayout } = options;
  const bwrap = requireProgram("bwrap", neededBy, "bubblewrap");
  const envProgram = requireProgram("env", neededBy, "coreutils", programFolders);
  const setsid = requireUtility("setsid", options);
  const perl = SYSTEM_CALLS ? findProgram("perl", programFolders) : undefined;
  const kept = account ? SWITCH_USER_CAPABILITIES : capabilities;
  const keepFlags = kept.flatMap((name) => ["--cap-add", `CAP_${name.toUpperCase()}`]);
  const flags = ["--unshare-pid", ...(hasOwnDevices ? EXTRA_NAMESPACE_FLAGS : []), "--cap-drop", "ALL", ...keepFlags];
  const switchUser = account ? buildSwitchUserArgv(account) : [];
  const enter = buildEnterArgv(options);
  const dropRights = buildDropRightsArgv(options);
  return (command, access) => {
    // The covers are described before the layout is built, so a path that appears in between is covered twice, not missed.
    const covers = perl ? describeCovers(perl, hiddenPaths, access) : undefined;
    const { mounts, sockets } = buildLayout(access);
    const { prefix, argv, env, names } = escapeEnvironment(command, envProgram);
    const takeTerminal = command.stdin === "terminal" ? ["--ctty"] : [];
    const inside = perl ? wrapInInit(perl, command, names) : [setsid, ...takeTerminal, ...argv];
    return {
      argv: [bwrap, ...flags, ...mounts, "--chdir", "/", "--", ...switchUser, ...inside],
      cwd: "/",
      env,
      covers,
      sockets,
      depth: perl ? 3 : 2,
      command: describeCommand(command, access),
      reportsEnd: perl !== undefined,
      wrapperFailure: "bubblewrap could not isolate it; its stderr says why",
      sideStepPrefix: {
        argv: [...enter, ...dropRights, ...prefix],
        terminalArgv: [...enter, setsid, "--ctty", ...dropRights, ...prefix],
      },
      outputOwner: account?.uid,
    };
  };
}

/** Describes the command by the paths that the supervisor sees, which has no mount at the fixed path. */
function describeCommand({ argv, cwd, env }: ProcessInvocation, { folder, fixedPath }: DiskAccess): ProcessInvocation {
  return {
    argv: argv.slice(0, 1),
    cwd: fixedPath && isWithin(cwd, fixedPath) ? join(folder, relative(fixedPath, cwd)) : cwd,
    env: env.PATH === undefined ? {} : { PATH: env.PATH },
  };
}

/** Returns the start of a command line with which a side step joins the namespaces of the running step. */
function buildEnterArgv(options: BubblewrapOptions): string[] {
  const nsenter = requireUtility("nsenter", options);
  const namespaces = ["--mount", "--pid", ...(options.hasOwnDevices ? ["--ipc", "--uts"] : [])];
  const enter = [nsenter, "--target", PLACEHOLDERS.holder, ...namespaces];
  if (process.getuid?.() === 0) return [...enter, "--"];
  const keepUser = ["--preserve-credentials", "--"];
  if (!options.hasOwnDevices) return [...enter, "--user", ...keepUser];
  // To make a /dev without root, bubblewrap mounts in one user namespace, and runs the job in a second one inside it.
  return [...enter, `--user=${PLACEHOLDERS.owner}`, ...keepUser, nsenter, "--user=/proc/1/ns/user", ...keepUser];
}

/** Returns the start of a command line with which a side step gives up the rights that it needed to enter. */
function buildDropRightsArgv(options: BubblewrapOptions): string[] {
  const { account, capabilities } = options;
  const setpriv = [requireUtility("setpriv", options), "--no-new-privs"];
  if (process.getuid?.() !== 0) return [...setpriv, "--"];
  const boundingSet = ["-all", ...capabilities.map((name) => `+${name}`)].join(",");
  const switchFlags = account ? buildSwitchUserArgv(account).slice(1) : ["--inh-caps=-all", "--"];
  return [...setpriv, `--bounding-set=${boundingSet}`, ...switchFlags];
}

function requireUtility(name: string, { neededBy, programFolders }: BubblewrapOptions): string {
  return requireProgram(name, neededBy, "util-linux", programFolders);
}
