import { constants } from "node:os";
import { finished } from "node:stream/promises";
import type { Muster } from "../../client/connect.js";
import type { RemoteCommand } from "../../client/tunnels/types.js";

export interface ExecFlags {
  interactive?: boolean;
  tty?: boolean;
}

const EXIT_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** Runs a command in the job, and returns its exit code. */
export async function exec(muster: Muster, id: string, argv: string[], flags: ExecFlags) {
  return joinStreams(await muster.exec(id, argv, { terminal: flags.tty ? describeTerminal() : undefined }), flags);
}

export function describeTerminal() {
  return { ...getTerminalSize(), type: /^[\w.+-]{1,100}$/.exec(process.env.TERM ?? "")?.[0] };
}

/** Joins this process's streams to the command's, and returns its exit code. */
export async function joinStreams(command: RemoteCommand, { interactive, tty }: ExecFlags) {
  const restore = tty && interactive ? enterRawMode() : undefined;
  try {
    if (tty) {
      // Node has updated the size by the time that it emits the event. The size may also have changed while the tunnel
      // was being opened.
      findTerminal()?.on("resize", () => command.resize(getTerminalSize()));
      command.resize(getTerminalSize());
    }
    if (interactive) process.stdin.on("error", () => command.stdin.end()).pipe(command.stdin);
    else if (!tty) command.stdin.end();
    await Promise.all(
      (["stdout", "stderr"] as const).map((name) => {
        command[name].pipe(process[name]);
        return finished(command[name]);
      }),
    );
    return await command.exited;
  } finally {
    restore?.();
  }
}

function findTerminal() {
  return [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
}

function getTerminalSize() {
  return { rows: findTerminal()?.rows || 24, columns: findTerminal()?.columns || 80 };
}

/**
 * Returns a function that leaves raw mode again. Node leaves it by itself on exit, but not when most signals end it.
 */
function enterRawMode(): () => void {
  process.stdin.setRawMode(true);
  for (const signal of EXIT_SIGNALS) process.once(signal, () => process.exit(128 + constants.signals[signal]));
  return () => process.stdin.setRawMode(false);
}
