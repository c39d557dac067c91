import type { Logger } from "pino";
import type { Database } from "./db/database.js";
import type { Hints } from "./db/hints.js";
import type { Kinds } from "./jobs/kinds.js";

/** What the server's rules work with. */
export interface Context {
  db: Database;
  hints: Hints;
  kinds: Kinds;
  log: Logger;
  settings: Settings;
}

export interface Settings {
  heartbeatMs: number;
  agentTimeoutMs: number;
  retentionMs: number;
  maxLogBytes: number;
  /** Secrets, state and plans are encrypted under it. It is never stored in the database. */
  secretKey: string;
  /** How users reach this server, for the commands that messages suggest. */
  publicUrl?: string;
  /** The fingerprint of the self-signed certificate, which new tokens carry. */
  pin?: string;
}
