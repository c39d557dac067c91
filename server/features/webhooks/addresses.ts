import type { LookupFunction } from "node:net";
import { refusal } from "../../../model/refusal.js";
import { createGuardedLookup, isLinkLocal } from "../../platform/network/link-local.js";
import type { Resolve } from "../../platform/network/lookups.js";

/**
 * Parses a webhook's URL and refuses link-local addresses. The parser normalizes other spellings of an address, such as
 * octal or a single number.
 */
export function parseReceiverUrl(text: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol !== "http:" && url?.protocol !== "https:")
    throw refusal("invalid", "a webhook needs an http or https URL, such as https://chat.example/hook");
  if (isLinkLocal(url.hostname.replace(/^\[|\]$/g, ""))) throw linkLocalError(`${url.hostname} is`);
  return url;
}

export function createReceiverLookup(resolve: Resolve): LookupFunction {
  return createGuardedLookup(resolve, (name) => linkLocalError(`${name} resolves to`));
}

/**
 * Checks a name that a proxy will resolve. A name that does not resolve here is allowed, because it may resolve at the
 * proxy.
 */
export async function refuseLinkLocalName(name: string, resolve: Resolve): Promise<void> {
  const found = await resolve(name, { all: true }).catch(() => []);
  if (found.some(({ address }) => isLinkLocal(address))) throw linkLocalError(`${name} resolves to`);
}

function linkLocalError(subject: string): Error {
  return refusal("invalid", `${subject} a link-local address, which webhooks may not reach; use another`);
}
