import type { Command } from "commander";
import { connectFor } from "../connect.js";
import { failAsMuster, UsageError } from "../failure.js";
import { addConnectionOptions } from "../remote.js";
import type { ExecFlags } from "../tunnels/exec.js";
import { integer, parser } from "../values.js";

interface Ports {
  local?: number;
  remote: number;
}

const ports = parser((text): Ports => {
  const [, local, remote] = /^(?:(\d*):)?(\d+)$/.exec(text.trim()) ?? [];
  if (remote === undefined) throw new Error("expected PORT or LOCAL:PORT, such as 8080:80");
  return {
    local: local === undefined ? undefined : integer(0, 65_535)(local || "0"),
    remote: integer(1, 65_535)(remote),
  };
});

export function addTunnelCommands(job: Command): void {
  addConnectionOptions(job.command("exec <id> [command...]"))
    .description("Run a command in a running job's folder, environment and isolation, and exit with its code.")
    .usage("[options] <id> -- <command> [args...]")
    .option("-i, --interactive", "pass stdin on to it")
    .option("-t, --tty", "give it a terminal")
    .action(async (id: string, argv: string[], flags: ExecFlags, command: Command) => {
      failAsMuster();
      if (!argv[0]) throw new UsageError("there is no command to run; give one, as in: muster job exec ID -it -- sh");
      const { exec } = await import("../tunnels/exec.js");
      process.exitCode = await exec(connectFor(command), id, argv, flags);
    });

  addConnectionOptions(job.command("forward <id>"))
    .description("Listen on loopback, and pass each connection on to a port that a running job declared.")
    .argument("<[local:]port>", "the job's port, after the one to listen on if that differs; 0 picks a free one", ports)
    .option("--stdio", "join one connection to stdin and stdout, as for ssh's ProxyCommand")
    .action(async (id: string, { local, remote }: Ports, { stdio }: { stdio?: boolean }, command: Command) => {
      if (stdio && local !== undefined) throw new UsageError("--stdio listens on no port; give only the job's");
      if (stdio) return (await import("../tunnels/stdio.js")).forwardStdio(connectFor(command), id, remote);
      const { forwardPort } = await import("../tunnels/listen.js");
      await forwardPort((options) => connectFor(command, options), id, remote, local);
    });
}
