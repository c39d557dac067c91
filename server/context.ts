import type { Logger } from "pino";
import type { Database } from "./db/database.js";
import type { Hints } from "./db/hints.js";

/** What the server's rules work with. */
export interface Context {
  db: Database;
  hints: Hints;
  log: Logger;
  settings: Settings;
}

export interface Settings {
  heartbeatMs: number;
  agentTimeoutMs: number;
  retentionMs: number;
  maxLogBytes: number;
  /** How users reach this server, for the commands that messages suggest. */
  publicUrl?: string;
  /** The fingerprint of the self-signed certificate, which new tokens carry. */
  pin?: string;
}
