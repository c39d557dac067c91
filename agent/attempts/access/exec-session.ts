import { randomBytes } from "node:crypto";
import { addAbortListener, once } from "node:events";
import { createServer, type Socket } from "node:net";
import { deferred } from "../../../model/waiting.js";
import { toEnvSafeArgv } from "../../supervisor/common/escaped-environment.js";
import { JOURNALS_FOLDER } from "../../supervisor/common/journal.js";
import { type ExecReport, receive, send } from "../../supervisor/common/protocol.js";
import type { SupervisorLink } from "../services/supervisor-link.js";
import type { ExecRequest, ExecSession } from "./job-access.js";

type ExecSockets = [control: Socket, stdin: Socket, stdout: Socket, stderr: Socket];

const SOCKET_COUNT = 4;
const ANSWER_LIMIT_MS = 20_000;
const KILLED = 137;
const NOT_RUNNING = "the job's command is not running; it has ended, or has yet to start";

/** Starts a command beside a job. The supervisor runs it, since only the supervisor keeps the job's secrets. */
export async function startExecSession(
  supervisor: SupervisorLink,
  key: string,
  { argv, terminal }: ExecRequest,
  closed: AbortSignal,
): Promise<ExecSession> {
  const ask = (socket: string) => supervisor.send({ type: "exec", key, socket, argv: toEnvSafeArgv(argv), terminal });
  return startSession(await openSockets(key, ask, closed));
}

/** Gives the command of an interactive job its stdin. */
export async function startAttachSession(
  supervisor: SupervisorLink,
  key: string,
  terminal: ExecRequest["terminal"],
  closed: AbortSignal,
  gone: AbortSignal,
): Promise<ExecSession> {
  gone.throwIfAborted();
  const sockets = await openSockets(
    key,
    (socket) => supervisor.send({ type: "attach", key, socket, terminal }),
    closed,
  );
  const [control, stdin] = sockets;
  const listening = addAbortListener(gone, () => control.destroy());
  const session = await startSession(sockets).finally(() => listening[Symbol.dispose]());
  stdin.on("finish", () => send(control, { type: "end" }));
  return session;
}

async function startSession([control, stdin, stdout, stderr]: ExecSockets): Promise<ExecSession> {
  const started = deferred<boolean>();
  const exited = deferred<number>();
  receive<ExecReport>(control, (report) => {
    if (report.type === "exited") exited.resolve(report.code);
    else started.resolve(report.type === "started");
  });
  control.on("close", () => {
    started.resolve(false);
    exited.resolve(KILLED);
  });
  void exited.promise.then(() => stdin.destroy());
  if (!(await started.promise)) {
    for (const connection of [control, stdin, stdout, stderr]) connection.destroy();
    throw new Error(NOT_RUNNING);
  }
  return {
    stdin,
    stdout,
    stderr,
    exited: exited.promise,
    resize: ({ rows, columns }) => send(control, { type: "resize", rows, columns }),
    kill() {
      send(control, { type: "kill" });
      // Unread output would keep the session from ending, so it is discarded.
      for (const output of [stdout, stderr]) output.resume();
    },
  };
}

/** Each stream gets its own connection, so that it has its own backpressure and can end by itself. */
async function openSockets(key: string, ask: (socket: string) => void, closed: AbortSignal): Promise<ExecSockets> {
  const socket = `${JOURNALS_FOLDER}/${key}.${randomBytes(6).toString("hex")}.sock`;
  const sockets: Socket[] = [];
  const settled = deferred();
  const server = createServer((connection) => {
    sockets.push(connection.on("error", () => {}));
    if (sockets.length === SOCKET_COUNT) settled.resolve();
  });
  const limit = setTimeout(() => settled.resolve(), ANSWER_LIMIT_MS);
  const listening = addAbortListener(closed, () => settled.resolve());
  try {
    await once(server.listen(socket), "listening");
    ask(socket);
    await settled.promise;
  } finally {
    clearTimeout(limit);
    listening[Symbol.dispose]();
    server.close();
  }
  if (sockets.length === SOCKET_COUNT) return sockets as ExecSockets;
  for (const connection of sockets) connection.destroy();
  throw new Error(closed.aborted ? NOT_RUNNING : "the agent's supervisor does not answer; see the agent's log");
}
