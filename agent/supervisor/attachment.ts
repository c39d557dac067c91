import { Wakeup } from "../../model/waiting.js";
import { AttachedClient } from "./attached-client.js";
import { type Attach, monotonicMs } from "./common/protocol.js";
import { connectSession, refuseSession, type SessionSockets } from "./exec-session.js";
import type { LaunchedProcess, StdinSource } from "./launchers/launcher.js";

/** Joins the command of an interactive job to the client that submitted it. That happens once, since input is not kept. */
export class Attachment {
  readonly #wakeup = new Wakeup();
  #client: { sockets: SessionSockets; terminal: Attach["terminal"] } | undefined;
  #takesClients = true;

  /** `onCut` is called if the client goes while the command still depends on it. */
  constructor(
    private readonly maxWaitMs: number,
    private readonly onCut: () => void,
  ) {}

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
    if (this.#takesClients && this.#client) refuseSession(this.#client.sockets);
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
    this.#takesClients = false;
    new AttachedClient(sockets, child, terminal !== undefined, this.onCut);
    return terminal ? { ...child, stdout: undefined } : child;
  }
}
