import { constants } from "node:os";
import { finished } from "node:stream/promises";
import type { Muster } from "../../client/connect.js";

export interface ExecFlags {
  interactive?: boolean;
  tty?: boolean;
}

const ENDING_SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] as const;

/** Joins this process's streams to a command in the job, and returns its exit code. */
export async function exec(muster: Muster, id: string, argv: string[], { interactive, tty }: ExecFlags) {
  const type = /^[\w.+-]{1,100}$/.exec(process.env.TERM ?? "")?.[0];
  const command = await muster.exec(id, argv, { terminal: tty ? { ...screenSize(), type } : undefined });
  const restore = tty && interactive ? enterRawMode() : undefined;
  try {
    if (tty) {
      // Node has read the new size by the time that it says so. It may have changed while the tunnel was opened, too.
      screen()?.on("resize", () => command.resize(screenSize()));
      command.resize(screenSize());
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

function screen() {
  return [process.stdout, process.stderr].find(({ isTTY }) => isTTY);
}

function screenSize() {
  return { rows: screen()?.rows || 24, columns: screen()?.columns || 80 };
}

/** Returns the function that undoes it. Node does so too when it exits, but not when most signals end it. */
function enterRawMode(): () => void {
  process.stdin.setRawMode(true);
  for (const signal of ENDING_SIGNALS) process.once(signal, () => process.exit(128 + constants.signals[signal]));
  return () => process.stdin.setRawMode(false);
}
