import { environmentOf, switchTo } from "./account.js";
import type { Account, Executor } from "./executor.js";
import { findProgram } from "./programs.js";
import { View, type ViewOptions } from "./sandbox-view.js";
import { stow } from "./stowing.js";

const NAMESPACES = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"];
// setpriv gives them up before anything of the job's runs.
const FOR_SWITCHING = ["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"];

/**
 * The step runs under bubblewrap, with processes and files of its own, and the machine's network.
 *
 * bubblewrap forks an init, which forks the step. A signal to either of those two would end the step with no clean-up,
 * so the step gets a session of its own. Not by --new-session: the init would move to it too, and it must stay in the
 * session that the supervisor sweeps, because its death is what kills everything in the sandbox.
 */
export function sandboxExecutor(options: ViewOptions, account: Account | undefined): Executor {
  const bwrap = findProgram("bwrap", "--sandbox", "bubblewrap");
  const setsid = findProgram("setsid", "--sandbox", "util-linux");
  const envProgram = findProgram("env", "--sandbox", "coreutils");
  const view = new View(options);
  const rights = ["--cap-drop", "ALL", ...(account ? FOR_SWITCHING : [])];
  const entering = [setsid, ...(account ? switchTo(account) : [])];
  return {
    name: account ? `sandbox, user ${account.name}` : "sandbox",
    discardsWrites: true,
    account,
    environment: account && environmentOf(account),
    refusalOf: ({ workdir }) =>
      workdir ? "runs jobs in a sandbox, where there is no --workdir; send the files with --input" : undefined,
    wrap(step, access) {
      const { argv, env } = stow(step, envProgram);
      return {
        argv: [
          bwrap,
          ...NAMESPACES,
          ...rights,
          ...view.argumentsFor(access),
          "--chdir",
          "/",
          "--",
          ...entering,
          ...argv,
        ],
        cwd: "/",
        env,
        depth: 2,
        outputOwner: account?.uid,
      };
    },
  };
}
