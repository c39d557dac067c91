import { connect, type Socket } from "node:net";
import type { Readable } from "node:stream";
import { pause } from "../../model/waiting.js";
import type { AttemptRun } from "./attempt-run.js";
import { type Exec, type ExecCommand, receive, send } from "./common/protocol.js";
import { openOutput } from "./launchers/lazy-pipe.js";

export type SessionSockets = Record<"control" | "stdin" | "stdout" | "stderr", Socket>;

// A process that the command has left running may hold its output open for as long as the job lasts, so the wait for
// the last output is limited.
const LINGER_TURNS = 25;
const TURN_MS = 20;

/** Runs the command of a `job exec` as a side step, for as long as the agent that asked for it stays connected. */
export async function serveExecSession(run: AttemptRun | undefined, { socket, argv, terminal }: Exec): Promise<void> {
  const sockets = connectSession(socket);
  const { control, stdin, stdout, stderr } = sockets;
  const side = await run?.startSideStep({ argv, terminal, hasInput: true });
  if (!side) return refuseSession(sockets);
  send(control, { type: "started" });
  // The agent ends every session with a kill. After the command has exited, that must spare what it left in the
  // background.
  let hasExited = false;
  const kill = () => {
    if (!hasExited) void side.kill();
  };
  if (control.destroyed) kill();
  control.on("close", kill);
  receive<ExecCommand>(control, (command) => (command.type === "resize" ? side.resize?.(command) : kill()));
  // Input that nobody reads is dropped, so that it does not hold up whoever sends it.
  const dropInput = () => stdin.unpipe().resume();
  if (side.stdin) stdin.pipe(side.stdin.on("error", dropInput));

  const outputs = [relay(openOutput(side.stdout), stdout), relay(openOutput(side.stderr), stderr)];
  const result = await side.exited;
  hasExited = true;
  dropInput();
  side.stdin?.destroy();
  if ("message" in result) (terminal ? stdout : stderr).write(`muster: ${result.message}${terminal ? "\r" : ""}\n`);
  await Promise.all(outputs.map((finish) => finish()));
  send(control, { type: "exited", code: "code" in result ? result.code : 125 });
  control.end();
}

/** The agent tells the connections apart by their order. */
export function connectSession(socket: string): SessionSockets {
  const open = () => connect(socket).on("error", () => {});
  return { control: open(), stdin: open(), stdout: open(), stderr: open() };
}

export function refuseSession(sockets: SessionSockets): void {
  send(sockets.control, { type: "refused" });
  for (const each of Object.values(sockets)) each.end().resume();
}

/** Pipes one output to the agent. Returns a function to call once the command has exited. */
export function relay(source: Readable | undefined, sink: Socket): () => Promise<void> {
  source?.on("error", () => {}).pipe(sink, { end: false });
  sink.on("close", () => source?.destroy()).resume();
  return async () => {
    for (let turns = 0; source?.readable && turns < LINGER_TURNS; turns += sink.writableNeedDrain ? 0 : 1)
      await pause(TURN_MS);
    source?.unpipe().destroy();
    sink.end();
  };
}
