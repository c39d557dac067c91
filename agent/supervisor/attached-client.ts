import { type ExecCommand, receive, send } from "./common/protocol.js";
import { relay, type SessionSockets } from "./exec-session.js";
import type { LaunchedProcess } from "./launchers/launcher.js";
import { openOutput } from "./launchers/lazy-pipe.js";

/** Carries a client's stdin, or its terminal, to and from an interactive job's command. */
export class AttachedClient {
  readonly #outputs: (() => Promise<void>)[];
  #isOver = false;
  /** The socket also ends when the agent dies, so the input is whole only if the agent has said so too. */
  #isInputWhole = false;

  constructor(
    private readonly sockets: SessionSockets,
    private readonly child: LaunchedProcess,
    private readonly hasTerminal: boolean,
    private readonly onCut: () => void,
  ) {
    const { control, stdin, stdout, stderr } = sockets;
    send(control, { type: "started" });
    this.#outputs = [relay(hasTerminal ? openOutput(child.stdout) : undefined, stdout), relay(undefined, stderr)];
    stdin.on("end", () => this.#endInputIfWhole());
    control.on("close", () => this.#cut());
    receive<ExecCommand>(control, (command) => this.#obey(command));
    // A command that has closed its stdin needs the client no longer.
    child.stdin?.on("error", () => this.#end());
    if (child.stdin) stdin.pipe(child.stdin, { end: false });
    void child.exited.then(() => this.#end()).then(() => child.stdin?.destroy());
  }

  #obey(command: ExecCommand): void {
    if (command.type === "resize") this.child.resize?.(command);
    if (command.type === "kill") this.#cut();
    this.#isInputWhole ||= command.type === "end";
    this.#endInputIfWhole();
  }

  #endInputIfWhole(): void {
    if (this.hasTerminal || this.#isOver || !this.#isInputWhole || !this.sockets.stdin.readableEnded) return;
    this.child.stdin?.end();
    void this.#end();
  }

  /** The command's stdin stays open, or it would take the part that it has got for all of its input. */
  #cut(): void {
    if (!this.#isOver) this.onCut();
    void this.#end();
  }

  async #end(): Promise<void> {
    if (this.#isOver) return;
    this.#isOver = true;
    const { control, stdin } = this.sockets;
    stdin.unpipe().resume();
    await Promise.all(this.#outputs.map((finish) => finish()));
    send(control, { type: "exited", code: 0 });
    control.end();
  }
}
