import { once } from "node:events";
import { connect, createServer, type Socket } from "node:net";
import { setTimeout } from "node:timers/promises";
import type { Lab } from "./lab.js";

interface Link {
  sockets: Socket[];
  silent: boolean;
}

/** A bad network between two loopback ports. With several targets, connections take turns, and skip dead ones. */
export class TcpProxy {
  /** What happens to new connections. */
  mode: "pass" | "reset" | "silent" = "pass";
  /** Added to every chunk, both ways. */
  delayMs = 0;
  connections = 0;
  readonly url: string;
  readonly #links = new Set<Link>();

  private constructor(
    readonly port: number,
    private readonly targets: number[],
  ) {
    this.url = `http://127.0.0.1:${port}`;
  }

  static async create(lab: Lab, ...targets: number[]) {
    const proxy = new TcpProxy(await lab.port(), targets);
    const server = createServer({ noDelay: true }, (socket) => void proxy.#accept(socket)).listen(
      proxy.port,
      "127.0.0.1",
    );
    await once(server, "listening");
    lab.onClose(() => {
      server.close();
      proxy.cut();
    });
    return proxy;
  }

  /** Resets every open connection. */
  cut() {
    for (const { sockets } of this.#links)
      for (const socket of sockets) socket.connecting ? socket.destroy() : socket.resetAndDestroy();
    this.#links.clear();
  }

  /** Every open connection stops carrying anything, for good, and neither end is told. */
  silence() {
    for (const link of this.#links) link.silent = true;
  }

  async #accept(client: Socket) {
    const turn = this.connections++;
    const link = { sockets: [client], silent: this.mode === "silent" };
    this.#links.add(link);
    client.on("error", () => {});
    client.on("close", () => link.silent || this.#links.delete(link));
    for (let tries = 0; this.mode !== "reset" && tries < this.targets.length; tries++) {
      const server = connect({
        port: this.targets[(turn + tries) % this.targets.length],
        host: "127.0.0.1",
        noDelay: true,
      });
      server.on("error", () => {});
      if (!(await once(server, "connect").catch(() => undefined))) continue;
      link.sockets.push(server);
      await Promise.all([this.#carry(link, client, server), this.#carry(link, server, client)]);
      return;
    }
    if (!client.destroyed) client.resetAndDestroy();
  }

  async #carry(link: Link, from: Socket, to: Socket) {
    try {
      for await (const chunk of from) {
        if (this.delayMs > 0) await setTimeout(this.delayMs);
        if (!link.silent) await new Promise((resolve) => to.write(chunk, resolve));
      }
      if (!link.silent) to.end();
    } catch {
      if (!link.silent) to.destroy();
    }
  }
}
