import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { finished } from "node:stream/promises";
import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { refusal } from "../../model/refusal.js";
import type {
  Terminal,
  TerminalSize,
  TunnelTarget_Attach,
  TunnelTarget_Exec,
} from "../../proto/gen/muster/v1/tunnel_pb.js";
import type { ExecSession, JobAccess } from "../attempts/access/job-access.js";
import type { TunnelPipe } from "./pipe.js";

/** The port or command that a tunnel is connected to. */
export interface ConnectedTarget {
  /** Resolves with the exit code, if there is one, once all data has been sent. */
  serve(pipe: TunnelPipe): Promise<number | undefined>;
  /** Frees the socket or process. It is called however the tunnel ends. */
  release(): void;
}

const CONNECT_MS = 10_000;
const MAX_TERMINAL_SIZE = 65_535;

export async function connectToPort(access: JobAccess, jobId: string, port: number): Promise<ConnectedTarget> {
  const refuse = (error: unknown): never => {
    const problem =
      getErrorCode(error) === "ECONNREFUSED"
        ? `nothing listens on port ${port} of ${jobId}; wait until it does, as with: muster job wait --ready ${jobId}`
        : `cannot connect to port ${port} of ${jobId}: ${getErrorMessage(error)}`;
    throw refusal("wrong_state", problem);
  };
  const socket = await access.findAddress(port).then(connectToAny).catch(refuse);
  return {
    async serve(pipe) {
      pipe.open(socket);
      await Promise.all([pipe.carry(socket, "data"), finished(socket)]).catch((error) => {
        throw new Error(
          `${jobId} broke off the connection to its port ${port} (${getErrorCode(error) ?? getErrorMessage(error)})`,
        );
      });
      return undefined;
    },
    release() {
      // A cut transfer is reset, because after a normal close the job would take the partial data for complete.
      const hasSentAll = socket.writableEnded && socket.writableLength === 0;
      if (hasSentAll || socket.destroyed) socket.destroy();
      else socket.resetAndDestroy();
    },
  };
}

async function connectToAny({ hosts, port }: { hosts: string[]; port: number }): Promise<Socket> {
  const failures: unknown[] = [];
  for (const host of hosts) {
    const socket = connect({ host, port, allowHalfOpen: true, noDelay: true }).on("error", () => {});
    const timer = setTimeout(() => socket.destroy(new Error("it did not answer")), CONNECT_MS);
    try {
      await once(socket, "connect");
      return socket;
    } catch (error) {
      failures.push(error);
    } finally {
      clearTimeout(timer);
    }
  }
  throw failures[0];
}

export async function startCommand(access: JobAccess, { argv, terminal }: TunnelTarget_Exec): Promise<ConnectedTarget> {
  return toTarget(await access.exec({ argv, terminal: toTerminalRequest(terminal) }), terminal);
}

export async function attachToCommand(
  access: JobAccess,
  { terminal }: TunnelTarget_Attach,
  gone: AbortSignal,
): Promise<ConnectedTarget> {
  const session = await access.attach(toTerminalRequest(terminal), gone).catch((error) => {
    throw refusal("wrong_state", getErrorMessage(error));
  });
  return toTarget(session, terminal);
}

function toTerminalRequest(terminal: Terminal | undefined) {
  return terminal?.size && { ...clampSize(terminal.size), type: terminal.type || "xterm" };
}

function toTarget(session: ExecSession, terminal: Terminal | undefined): ConnectedTarget {
  // A command need not read its input.
  session.stdin.on("error", () => {});
  return {
    async serve(pipe) {
      pipe.open(session.stdin, (frame) => {
        if (frame.case === "resize" && terminal) session.resize(clampSize(frame.value));
      });
      const outputs = [pipe.carry(session.stdout, "data"), pipe.carry(session.stderr, "stderr")];
      return (await Promise.all([session.exited, ...outputs]))[0];
    },
    release() {
      session.kill();
      for (const stream of [session.stdin, session.stdout, session.stderr]) stream.destroy();
    },
  };
}

/** The server relays frames without reading them, so the size has not been validated. */
function clampSize({ rows, columns }: TerminalSize) {
  const within = (count: number) => Math.min(Math.max(count, 1), MAX_TERMINAL_SIZE);
  return { rows: within(rows), columns: within(columns) };
}
