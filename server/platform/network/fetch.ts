import { once } from "node:events";
import http from "node:http";
import https from "node:https";
import type { LookupFunction } from "node:net";
import { isLoopback } from "../../../model/network.js";
import { findProxy } from "../../../model/proxy.js";
import { formatSize, MiB } from "../../../model/units.js";

export interface FetchOptions {
  method: string;
  headers: Headers | Record<string, string>;
  body?: unknown;
  signal?: AbortSignal;
  maxBytes?: number;
  /** Resolves the host's name, unless a proxy does. */
  lookup?: LookupFunction;
}

const MAX_BYTES = MiB;

/**
 * A `fetch` for the small documents of other services, which sends a text or a form. Unlike Node's own, it follows
 * HTTPS_PROXY, limits the answer's size, and never follows a redirect.
 */
export async function fetchDocument(url: string, given: FetchOptions): Promise<Response> {
  const { method, headers, body, signal, lookup, maxBytes = MAX_BYTES } = given;
  const target = new URL(url);
  const isSecure = target.protocol === "https:";
  const proxy = isSecure && !isLoopback(target.hostname) && findProxy(url);
  const agent = proxy ? new (await import("https-proxy-agent")).HttpsProxyAgent(proxy, { signal }) : false;
  const options = { method, headers: Object.fromEntries(new Headers(headers)), agent, signal, lookup };
  const request = (isSecure ? https : http).request(target, options);
  // The library would otherwise report a proxy's refusal as if it were the service's answer.
  request.on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
    if (statusCode !== 200) request.destroy(new Error(`the proxy answered ${statusCode}; check HTTPS_PROXY`));
  });
  // Once the answer has begun, reading it reports any failure.
  request.on("error", () => {});
  request.end(body ? String(body) : undefined);
  const [reply] = (await once(request, "response")) as [http.IncomingMessage];
  const content = await readContent(reply, maxBytes);
  const replyHeaders = Object.entries(reply.headers).map(([name, value]): [string, string] => [name, String(value)]);
  return new Response(content || null, { status: reply.statusCode, headers: replyHeaders });
}

async function readContent(reply: http.IncomingMessage, maxBytes: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of reply) {
    size += chunk.length;
    if (size > maxBytes) throw new Error(`its answer is larger than ${formatSize(maxBytes)}`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}
