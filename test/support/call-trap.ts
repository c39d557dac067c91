import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Lab } from "./lab.js";
import { until } from "./until.js";

type Half = "request" | "reply";

/** A proxy that swallows the requests or the replies of one method, which holds an agent at that stage of a job. */
export class CallTrap {
  url = "";
  #set: { method: string; half: Half; caught: number } | undefined;

  private constructor(private readonly targetPort: number) {}

  static async create(lab: Lab, targetPort: number) {
    const trap = new CallTrap(targetPort);
    const server = createServer((call, answer) => trap.#relay(call, answer)).listen(0, "127.0.0.1");
    await once(server, "listening");
    trap.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
    lab.onClose(() => server.close().closeAllConnections());
    return trap;
  }

  set(method: string, half: Half) {
    this.#set = { method, half, caught: 0 };
  }

  sprung() {
    return until(`a ${this.#set?.half} of ${this.#set?.method} is caught`, () => this.#set?.caught);
  }

  /** Lets later calls pass. What it has caught is never delivered. */
  clear() {
    this.#set = undefined;
  }

  #relay(call: IncomingMessage, answer: ServerResponse) {
    const { url: path, method, headers } = call;
    const set = path?.endsWith(`/${this.#set?.method}`) ? this.#set : undefined;
    if (set?.half === "request") {
      set.caught++;
      return;
    }
    const onward = request({ host: "127.0.0.1", port: this.targetPort, path, method, headers }, (reply) => {
      reply.on("error", () => answer.destroy());
      if (set && reply.statusCode === 200) set.caught++;
      else reply.pipe(answer.writeHead(reply.statusCode ?? 502, reply.headers));
    });
    onward.on("error", () => answer.destroy());
    answer.on("close", () => answer.writableFinished || onward.destroy());
    call.pipe(onward);
  }
}
