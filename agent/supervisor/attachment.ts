import { Wakeup } from "../../model/waiting.js";
import { type Attach, type ExecCommand, monotonicMs, receive, send } from "./common/protocol.js";
import { connectSession, refuseSession, relay, type SessionSockets } from "./exec-session.js";
import type { LaunchedProcess, StdinSource } from "./launchers/launcher.js";
import { openOutput } from "./launchers/lazy-pipe.js";

/** Joins the command of an interactive job to the client that submitted it. That happens once, since input is not kept. */
export class Attachment {
  readonly #wakeup = new Wakeup();
  #client: { sockets: SessionSockets; terminal: Attach["terminal"] } | undefined;
  #takesClients = true;
  #isConnected = false;

  /** `onCut` is called if the client goes while the command still depends on it. */
  constructor(private readonly maxWaitMs: number, private readonly onCut: () => void) {}

  /** Until the command starts, a new client replaces the last, whose tunnel has then been cut. */
  offer({ socket, terminal }: Attach): void {
    const sockets = connectSession(socket);
    if (!this.#takesClients) {
      refuseSession(sockets);
      return;
    }
    if (this.#client) refuseSession(this.#client.sockets);
    this.#client = { sockets, terminal };
    this.#wakeup.wake();
  }

  /** Resolves with whether there is a client. */
  async waitForClient(): Promise<boolean> {
    const until = monotonicMs() + this.maxWaitMs;
    const hasClient = () => this.#client?.sockets.control.destroyed === false;
    while (this.#takesClients && !hasClient() && monotonicMs() < until) await this.#wakeup.wait(until - monotonicMs());
    return this.#takesClients && hasClient();
  }

  /** Turns away a client that is waiting, and any later one. It has no effect on one that is connected. */
  close(): void {
    if (this.#takesClients && !this.#isConnected && this.#client) refuseSession(this.#client.sockets);
    this.#takesClients = false;
    this.#wakeup.wake();
  }

  get terminal(): Attach["terminal"] {
    return this.#client?.terminal;
  }

  get source(): StdinSource {
    return this.terminal ?? "pipe";
  }

  /** Returns the process with those outputs that are left for the log. A terminal's goes only to the client. */
  connect(child: LaunchedProcess): LaunchedProcess {
    if (!this.#client) return child;
    const { sockets, terminal } = this.#client;
    const { control, stdin, stdout, stderr } = sockets;
    this.#isConnected = true;
    this.close();
    send(control, { type: "started" });
    const outputs = [relay(terminal && openOutput(child.stdout), stdout), relay(undefined, stderr)];

    let isOver = false;
    const endSession = async () => {
      if (isOver) return;
      isOver = true;
      stdin.unpipe().resume();
      await Promise.all(outputs.map((finish) => finish()));
      send(control, { type: "exited", code: 0 });
      control.end();
    };
    // The command's stdin stays open, or it would take the part that it has got for all of its input.
    const cut = () => {
      if (!isOver) this.onCut();
      void endSession();
    };
    // The socket also ends when the agent dies, so the input is whole only if the agent has said so too.
    let isInputWhole = false;
    const endInputIfWhole = () => {
      if (terminal || isOver || !isInputWhole || !stdin.readableEnded) return;
      child.stdin?.end();
      void endSession();
    };
    stdin.on("end", endInputIfWhole);
    control.on("close", cut);
    receive<ExecCommand>(control, (command) => {
      if (command.type === "resize") child.resize?.(command);
      if (command.type === "kill") cut();
      isInputWhole ||= command.type === "end";
      endInputIfWhole();
    });
    // A command that has closed its stdin needs the client no longer.
    if (child.stdin) stdin.pipe(child.stdin.on("error", endSession), { end: false });
    void child.exited.then(endSession).then(() => child.stdin?.destroy());
    return terminal ? { ...child, stdout: undefined } : child;
  }
}
