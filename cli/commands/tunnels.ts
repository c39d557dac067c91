import { isDeepStrictEqual } from "node:util";
import type { Command } from "commander";
import { quoted } from "../../model/text.js";
import { connectFromFlags } from "../flags/connect.js";
import { addConnectionOptions } from "../flags/remote.js";
import { integer, parser } from "../flags/values.js";
import { requireTerminalInput } from "../specs/stdin.js";
import { UsageError, useMusterFailureCode } from "../terminal/failure.js";
import type { ExecFlags } from "../tunnels/exec.js";

interface Ports {
  local?: number;
  remote: number;
}

const parsePorts = parser((text): Ports => {
  const [, local, remote] = /^(?:(\d*):)?(\d+)$/.exec(text.trim()) ?? [];
  if (remote === undefined) throw new Error("expected PORT or LOCAL:PORT, such as 8080:80");
  return {
    local: local === undefined ? undefined : integer(0, 65_535)(local || "0"),
    remote: integer(1, 65_535)(remote),
  };
});

const USE_DASHES = "put the command after --, as in: muster job exec ID -- ls -l";

export function addTunnelCommands(job: Command): void {
  const { outputError } = job.configureOutput();
  addConnectionOptions(job.command("exec <id> [command...]"))
    .description("Run a command in a running job's folder, environment and isolation, and exit with its code.")
    .usage("[options] <id> -- <command> [args...]")
    .option("-i, --interactive", "pass stdin on to it")
    .option("-t, --tty", "give it a terminal")
    .configureOutput({
      outputError: (text, write) =>
        outputError?.(text.replace(/unknown option '.*'(?=\n?$)/, `$&; ${USE_DASHES}`), write),
    })
    .action(async (id: string, argv: string[], flags: ExecFlags, command: Command) => {
      useMusterFailureCode();
      if (!argv[0]) throw new UsageError("there is no command to run; give one, as in: muster job exec ID -it -- sh");
      // Otherwise `rm -i file` would lose its flag to this command, and run as `rm file`.
      if (!isDeepStrictEqual(process.argv.slice(-argv.length), argv))
        throw new UsageError(`it is unclear whose the flags after ${quoted(argv[0])} are; ${USE_DASHES}`);
      if (flags.tty && flags.interactive) requireTerminalInput();
      const { exec } = await import("../tunnels/exec.js");
      process.exitCode = await exec(connectFromFlags(command), id, argv, flags);
    });

  addConnectionOptions(job.command("forward <id>"))
    .description("Listen on loopback, and pass each connection on to a port that a running job declared.")
    .argument(
      "<[local:]port>",
      "the job's port, after the one to listen on if that differs; 0 picks a free one",
      parsePorts,
    )
    .option("--stdio", "join one connection to stdin and stdout, as for ssh's ProxyCommand")
    .action(async (id: string, { local, remote }: Ports, { stdio }: { stdio?: boolean }, command: Command) => {
      if (stdio && local !== undefined) throw new UsageError("--stdio listens on no port; give only the job's");
      if (stdio) return (await import("../tunnels/stdio.js")).forwardStdio(connectFromFlags(command), id, remote);
      const { forwardPort } = await import("../tunnels/listen.js");
      await forwardPort((options) => connectFromFlags(command, options), id, remote, local);
    });
}
