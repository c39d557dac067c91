import http from "node:http";
import https from "node:https";
import { Code, ConnectError, type Transport } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-node";
import { isSendable, splitPin } from "../model/tokens.js";

export interface Endpoint {
  url: string;
  token: string;
}

export interface Connection {
  transport: Transport;
  close(): void;
}

const IDLE_SOCKET_MS = 30_000;

/** Speaks HTTP/1.1, which crosses any proxy. A call may bring its own Authorization header. */
export function openConnection({ url, token }: Endpoint): Connection {
  const baseUrl = normalizeUrl(url);
  if (!isSendable(token)) throw new Error("the token is empty or has characters that no token has; copy it again");
  const options = { keepAlive: true, timeout: IDLE_SOCKET_MS };
  const agent = baseUrl.startsWith("https:") ? new https.Agent(options) : new http.Agent(options);
  const transport = createConnectTransport({
    baseUrl,
    httpVersion: "1.1",
    nodeOptions: { agent },
    // Compressing logs takes longer than sending them over most networks.
    acceptCompression: [],
    interceptors: [
      (next) => async (request) => {
        if (!request.header.has("authorization"))
          request.header.set("authorization", `Bearer ${splitPin(token).secret}`);
        try {
          return await next(request);
        } catch (error) {
          // When one connection has gone silent, its idle neighbours most likely have too.
          if (request.signal.aborted && ConnectError.from(request.signal.reason).code === Code.DeadlineExceeded) {
            for (const socket of Object.values(agent.freeSockets).flat()) socket?.destroy();
          }
          throw error;
        }
      },
    ],
  });
  return { transport, close: () => agent.destroy() };
}

/** The URL without a slash at its end. */
export function normalizeUrl(text: string): string {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password || url.search || url.hash) {
    throw new Error("expected a server's URL, such as http://127.0.0.1:7470");
  }
  return url.href.replace(/\/+$/, "");
}
