import { once } from "node:events";
import { createServer, type IncomingMessage, request, type ServerResponse, STATUS_CODES } from "node:http";
import type { Lab } from "./lab.js";

/** One request, and what became of it. */
export interface Call {
  /** The last part of the path, such as `Heartbeat`. */
  method: string;
  /** The server's status, once it has answered. */
  status?: number;
  passedBytes: number;
  fault?: Rejection | "broken";
}

/** A reset, or an HTML page with that status. */
export type Rejection = "reset" | number;

/** How much of a chunk still gets through, and how the reply then ends. */
export interface Break {
  keepBytes: number;
  by: "reset" | "clean end";
}

/** A proxy that knows one call from the next, and can turn it away or spoil its reply. */
export class HttpProxy {
  readonly url: string;
  /** Asked about each chunk of each reply. */
  breakReply: (call: Call, chunk: Buffer) => Break | undefined = () => undefined;
  readonly #calls: Call[] = [];
  readonly #server = createServer({ noDelay: true }, (incoming, reply) => this.#serve(incoming, reply));
  #rejection: Rejection | undefined;

  private constructor(
    readonly port: number,
    private readonly target: number,
  ) {
    this.url = `http://127.0.0.1:${port}`;
  }

  static async create(lab: Lab, target: number) {
    const proxy = new HttpProxy(await lab.port(), target);
    await once(proxy.#server.listen(proxy.port, "127.0.0.1"), "listening");
    lab.onClose(() => proxy.#server.close().closeAllConnections());
    return proxy;
  }

  /** The calls of a method so far, or only those that met with that fault. */
  calls(method: string, fault?: Call["fault"]) {
    return this.#calls.filter((call) => call.method === method && (fault === undefined || call.fault === fault));
  }

  /** Cuts the open connections, and lets no call reach the server until `recover`. */
  reject(rejection: Rejection) {
    this.#rejection = rejection;
    this.#server.closeAllConnections();
  }

  recover() {
    this.#rejection = undefined;
  }

  #serve(incoming: IncomingMessage, reply: ServerResponse) {
    const call: Call = { method: incoming.url?.split("/").at(-1) ?? "", passedBytes: 0, fault: this.#rejection };
    this.#calls.push(call);
    if (this.#rejection === undefined) this.#forward(call, incoming, reply);
    else if (this.#rejection === "reset") incoming.socket.resetAndDestroy();
    else {
      const page = `<html><body><h1>${STATUS_CODES[this.#rejection]}</h1></body></html>`;
      reply.writeHead(this.#rejection, { "content-type": "text/html" }).end(page);
    }
  }

  #forward(call: Call, incoming: IncomingMessage, reply: ServerResponse) {
    const { method, url: path, headers } = incoming;
    const upstream = request({ host: "127.0.0.1", port: this.target, method, path, headers, agent: false });
    const hangUp = () => call.fault || reply.destroy();
    reply.on("close", () => upstream.destroy());
    incoming.pipe(upstream).on("error", hangUp);
    upstream.on("response", (answer) => {
      call.status = answer.statusCode;
      reply.writeHead(answer.statusCode as number, answer.headers);
      answer.on("error", hangUp).on("end", () => call.fault || reply.end());
      answer.on("data", (chunk: Buffer) => call.fault || this.#pass(call, chunk, reply));
    });
  }

  #pass(call: Call, chunk: Buffer, reply: ServerResponse) {
    const broken = this.breakReply(call, chunk);
    const kept = chunk.subarray(0, broken?.keepBytes);
    const reset = () => reply.socket?.resetAndDestroy();
    call.passedBytes += kept.length;
    if (broken) call.fault = "broken";
    if (!broken) reply.write(kept);
    else if (broken.by === "clean end") reply.end(kept);
    else if (kept.length > 0) reply.write(kept, reset);
    else reset();
  }
}
