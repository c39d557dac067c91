import http from "node:http";
import https from "node:https";
import { isLoopback } from "../../../model/network.js";
import { findProxy } from "../../../model/proxy.js";
import { formatDuration } from "../../../model/units.js";
import { VERSION } from "../../../model/version.js";
import { pause } from "../../../model/waiting.js";
import { LOOKUP_BEFORE_PROXY_MS, type Resolve, resolveHost } from "../../platform/network/lookups.js";
import { createReceiverLookup, parseReceiverUrl, refuseLinkLocalName } from "./addresses.js";

export interface WebhookRequest {
  url: string;
  headers: Record<string, string>;
  body: string;
}

/**
 * Resolves if the receiver answers 2xx in time. Only the status is read. No error includes the URL's path, which may be
 * a credential.
 */
export async function postWebhook(
  { url, headers, body }: WebhookRequest,
  deadlineMs: number,
  stopping: AbortSignal,
  resolve = resolveHost,
): Promise<void> {
  const target = parseReceiverUrl(url);
  const controller = new AbortController();
  const { signal } = controller;
  const stop = () => controller.abort(stopping.reason);
  const timer = setTimeout(
    () => controller.abort(new Error(`it did not answer within ${formatDuration(deadlineMs)}`)),
    deadlineMs,
  );
  stopping.addEventListener("abort", stop);
  try {
    stopping.throwIfAborted();
    const request = (target.protocol === "https:" ? https : http).request(target, {
      ...(await chooseRoute(target, resolve, signal)),
      method: "POST",
      headers: { ...headers, "content-type": "application/json", "user-agent": `Muster/${VERSION}` },
      signal,
    });
    const status = await readStatus(request.end(body));
    if (status >= 300 && status < 400) throw new Error(`it answered ${status}, and redirects are not followed`);
    if (status < 200 || status >= 300) throw new Error(`it answered ${status}`);
  } catch (error) {
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    stopping.removeEventListener("abort", stop);
    controller.abort();
  }
}

/**
 * A proxy resolves the name itself, where the check for link-local addresses cannot apply. So only HTTPS goes through a
 * proxy: nothing is sent until the receiver has shown a certificate for that name, which no metadata service has.
 */
async function chooseRoute(target: URL, resolve: Resolve, signal: AbortSignal): Promise<http.RequestOptions> {
  const proxy = target.protocol === "https:" && !isLoopback(target.hostname) && findProxy(target.href);
  if (!proxy) return { agent: false, lookup: createReceiverLookup(resolve) };
  await Promise.race([refuseLinkLocalName(target.hostname, resolve), pause(LOOKUP_BEFORE_PROXY_MS, signal)]);
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  return { agent: new HttpsProxyAgent(proxy, { signal }) };
}

function readStatus(request: http.ClientRequest): Promise<number> {
  return new Promise((resolve, reject) => {
    // The library would otherwise report a proxy's refusal as if it were the receiver's answer.
    request.on("proxyConnect", ({ statusCode }: { statusCode: number }) => {
      if (statusCode !== 200) reject(new Error(`the proxy answered ${statusCode}; check HTTPS_PROXY and NO_PROXY`));
    });
    request.on("response", (response) => {
      resolve(response.statusCode ?? 0);
      response.destroy();
    });
    request.on("error", reject);
    request.on("close", () => reject(new Error("it hung up without an answer")));
  });
}
