import { createHmac } from "node:crypto";
import { tokenOf } from "./tokens.js";

/**
 * Derived from the allocation's key, so that a repeated call yields the same token though the server stores only its
 * hash, and so that a restarted agent has it without having written it down.
 */
export function jobTokenOf(agentSecret: string, key: string): string {
  return tokenOf("job", createHmac("sha256", agentSecret).update(key).digest("hex").slice(0, 48));
}
