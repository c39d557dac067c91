// Calls a forge's REST API within its limits. The token goes only to `baseUrl`: neither a redirect nor the URL in a
// `Link` header is ever followed.
import { getErrorMessage } from "../../../../model/errors.js";
import { formatDuration, MiB } from "../../../../model/units.js";
import { VERSION } from "../../../../model/version.js";
import { pause } from "../../../../model/waiting.js";
import { fetchDocument } from "../../../platform/network/fetch.js";
import { createGuardedLookup } from "../../../platform/network/link-local.js";
import { resolveHost } from "../../../platform/network/lookups.js";
import { ForgeError, RateLimitError } from "./forge.js";

export interface ApiOptions {
  token: string;
  signal: AbortSignal;
  /** What is left of a wait that the forge has asked for. */
  pausedUntil?: Date | null;
  limitMs?: number;
}

export interface ApiDialect {
  baseUrl: string;
  headers: Record<string, string>;
  writesPerMinute?: number;
}

export interface Reply<Value> {
  value: Value;
  headers: Headers;
}

const LIMIT_MS = 15_000;
// A page of pull requests holds each one's description, and two whole repositories.
const MAX_REPLY_BYTES = 32 * MiB;
const MAX_PAGES = 100;
const MAX_CACHED = 1000;
const MINUTE_MS = 60_000;
const PAUSE_MS = { min: 1000, max: 65 * MINUTE_MS };

const CAUSES: Record<number, string> = {
  401: "it does not accept the token, which may have expired",
  403: "the token does not allow that",
  404: "it was not found, or the token has no access to it",
};

const lookup = createGuardedLookup(
  resolveHost,
  (name) => new Error(`${name} resolves to a link-local address, which a repository may not have`),
);

export class ApiClient {
  /** By path, with the one that was used longest ago first. */
  readonly #cache = new Map<string, Reply<unknown>>();
  readonly #writeTimes: number[] = [];
  #pausedUntil: number;
  /** How many times in a row the forge has throttled a call without saying for how long. */
  #strikes = 0;

  constructor(
    private readonly dialect: ApiDialect,
    private readonly options: ApiOptions,
  ) {
    this.#pausedUntil = options.pausedUntil?.getTime() ?? 0;
  }

  /**
   * Asks only for what has changed, since an answer of 304 does not count against the rate limit. What `read` returns
   * is kept for that, so one path must always get the same function.
   */
  async get<Json, Value>(path: string, read: (json: Json) => Value): Promise<Reply<Value>> {
    const cached = this.#cache.get(path) as Reply<Value> | undefined;
    const etag = cached?.headers.get("etag");
    const response = await this.#send("GET", path, etag ? { "if-none-match": etag } : {});
    const reply = cached && response.status === 304 ? cached : await readReply(response, read);
    this.#cache.delete(path);
    // A full last page can gain a successor while its own content, and so its tag, stays the same.
    const mayBeOutgrown = Array.isArray(reply.value) && !hasNextPage(reply) && reply.value.length >= readPageSize(path);
    if (reply.headers.has("etag") && !mayBeOutgrown) this.#cache.set(path, reply);
    if (this.#cache.size > MAX_CACHED) this.#cache.delete(this.#cache.keys().next().value ?? "");
    return reply;
  }

  /** `path` must have a query already. */
  async list<Json, Item>(path: string, readItem: (json: Json) => Item): Promise<Item[]> {
    const items: Item[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      const reply = await this.get(`${path}&page=${page}`, (json: Json[]) => json.map(readItem));
      items.push(...reply.value);
      if (!hasNextPage(reply)) return items;
    }
    throw new ForgeError(`a list has more than ${MAX_PAGES} pages`);
  }

  async write<Json, Value>(method: string, path: string, body: unknown, read: (json: Json) => Value): Promise<Value> {
    if (this.#writeTimes.length === this.dialect.writesPerMinute)
      await pause((this.#writeTimes.shift() ?? 0) + MINUTE_MS - performance.now(), this.options.signal);
    if (this.dialect.writesPerMinute) this.#writeTimes.push(performance.now());
    const response = await this.#send(method, path, { "content-type": "application/json" }, JSON.stringify(body));
    return (await readReply(response, read)).value;
  }

  async #send(method: string, path: string, extraHeaders: Record<string, string>, body?: string): Promise<Response> {
    if (Date.now() < this.#pausedUntil) throw new RateLimitError(new Date(this.#pausedUntil));
    const { token, signal: stopping, limitMs = LIMIT_MS } = this.options;
    const headers = {
      ...this.dialect.headers,
      ...extraHeaders,
      authorization: `Bearer ${token}`,
      "user-agent": `Muster/${VERSION}`,
    };
    stopping.throwIfAborted();
    const limit = new AbortController();
    const abort = () => limit.abort();
    const timer = setTimeout(abort, limitMs);
    stopping.addEventListener("abort", abort);
    const options = { method, headers, body, signal: limit.signal, maxBytes: MAX_REPLY_BYTES, lookup };
    const response = await fetchDocument(this.dialect.baseUrl + path, options)
      .catch((error) => {
        stopping.throwIfAborted();
        const isLate = limit.signal.aborted;
        throw new ForgeError(isLate ? `it did not answer in ${formatDuration(limitMs)}` : explainNoAnswer(error));
      })
      .finally(() => {
        clearTimeout(timer);
        stopping.removeEventListener("abort", abort);
      });
    await this.#obeyRateLimit(response);
    return response;
  }

  async #obeyRateLimit(response: Response): Promise<void> {
    const { status, headers, ok } = response;
    const askedMs = readWaitMs(headers);
    const mayBeThrottled = [403, 429, 503].includes(status);
    const isUntimed =
      askedMs === undefined &&
      (status === 429 || (status === 403 && /rate limit/i.test(await response.clone().text())));
    if (ok) this.#strikes = 0;
    if (askedMs === undefined && !isUntimed) return;
    const waitMs = askedMs ?? MINUTE_MS * 2 ** this.#strikes++;
    this.#pausedUntil = Date.now() + Math.min(Math.max(waitMs, PAUSE_MS.min), PAUSE_MS.max);
    // The call that uses up the allowance is still served.
    if (mayBeThrottled) throw new RateLimitError(new Date(this.#pausedUntil));
  }
}

/** Times are compared with the forge's own clock, which may differ from this machine's. */
function readWaitMs(headers: Headers): number | undefined {
  const now = Date.parse(headers.get("date") ?? "") || Date.now();
  const retryAfter = headers.get("retry-after") ?? "";
  const isUsedUp = headers.get("x-ratelimit-remaining") === "0";
  const waits = [
    /^\d+$/.test(retryAfter) ? 1000 * Number(retryAfter) : Date.parse(retryAfter) - now,
    isUsedUp ? 1000 * Number(headers.get("x-ratelimit-reset") ?? Number.NaN) - now : Number.NaN,
  ].filter(Number.isFinite);
  return waits.length > 0 ? Math.max(...waits) : undefined;
}

async function readReply<Json, Value>(response: Response, read: (json: Json) => Value): Promise<Reply<Value>> {
  const { status, headers } = response;
  if (status >= 300 && status < 400)
    throw new ForgeError("it redirects, as when a repository has been renamed; give its present URL", status);
  if (!response.ok) throw new ForgeError(CAUSES[status] ?? `it answered with HTTP status ${status}`, status);
  try {
    return { value: read((await response.json()) as Json), headers };
  } catch {
    throw new ForgeError("it did not answer as that kind of forge does");
  }
}

function hasNextPage({ headers }: Reply<unknown>): boolean {
  return /;\s*rel="next"/.test(headers.get("link") ?? "");
}

function readPageSize(path: string): number {
  return Number(/[?&]per_page=(\d+)/.exec(path)?.[1] ?? Number.POSITIVE_INFINITY);
}

function explainNoAnswer(error: unknown): string {
  const message = getErrorMessage(error);
  if (!/certificate/i.test(message)) return `it gave no answer (${message.trim()})`;
  return "its certificate is not trusted; the server's NODE_EXTRA_CA_CERTS and GIT_SSL_CAINFO may name the authority";
}
