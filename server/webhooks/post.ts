import { lookup } from "node:dns/promises";
import http from "node:http";
import https from "node:https";
import { formatDuration } from "../../model/units.js";
import { VERSION } from "../../model/version.js";
import { guardedLookup, receiverUrl } from "./addresses.js";
import { sparingThreads } from "./lookups.js";

const LOOKUP = guardedLookup(sparingThreads(lookup));

export interface Post {
  url: string;
  headers: Record<string, string>;
  body: string;
}

/** Resolves if the receiver answers 2xx in time. Only the status is read, and no error holds the URL's path. */
export function post({ url, headers, body }: Post, deadlineMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const target = receiverUrl(url);
    const request = (target.protocol === "https:" ? https : http).request(target, {
      method: "POST",
      headers: { ...headers, "content-type": "application/json", "user-agent": `Muster/${VERSION}` },
      agent: false,
      lookup: LOOKUP,
      signal,
    });
    const late = () => request.destroy(new Error(`it did not answer within ${formatDuration(deadlineMs)}`));
    const timer = setTimeout(late, deadlineMs);
    request.on("response", (response) => {
      const { statusCode: status = 0 } = response;
      if (status >= 200 && status < 300) resolve();
      else
        reject(
          new Error(`it answered ${status}${status >= 300 && status < 400 ? ", and redirects are not followed" : ""}`),
        );
      response.destroy();
    });
    request.on("error", reject);
    request.on("close", () => {
      clearTimeout(timer);
      reject(new Error("it hung up without an answer"));
    });
    request.end(body);
  });
}
