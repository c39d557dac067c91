import { truncate } from "../../../model/text.js";
import type { Transaction } from "../../platform/db/database.js";
import type { User } from "../access/callers.js";
import { hasAuditTable, insertAuditEntry } from "./store.js";

/** No field may hold a secret, or a variable's value. */
export interface AuditChange {
  action: `${string}.${string}`;
  subject: string;
  /** An admin who can access all of these pools may read the entry. Without any, only an admin of every pool may. */
  pool?: string | string[] | null;
  detail?: string;
}

const MAX_DETAIL_LENGTH = 1000;

/** Records a user's change, in the transaction that makes it. */
export function audit(tx: Transaction, { name, token }: Pick<User, "name" | "token">, change: AuditChange): void {
  record(tx, name, token.id, change);
}

/**
 * For a change that a command can also make directly on the database, whose schema may be too old to have an audit
 * table.
 */
export async function auditUserOrDatabaseAccess(
  tx: Transaction,
  user: User | undefined,
  change: AuditChange,
): Promise<void> {
  if (user) audit(tx, user, change);
  else if (await hasAuditTable(tx)) record(tx, "(database access)", "", change);
}

/** Records what the server does by itself, some time after a user's change. */
export function auditServer(tx: Transaction, change: AuditChange): void {
  record(tx, "(server)", "", change);
}

function record(
  tx: Transaction,
  actor: string,
  tokenId: string,
  { action, subject, pool, detail = "" }: AuditChange,
): void {
  const pools = pool?.length ? [pool].flat() : null;
  insertAuditEntry(tx, { actor, tokenId, action, subject, pools, detail: truncate(detail, MAX_DETAIL_LENGTH) });
}
