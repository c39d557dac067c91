// How a consumer reports to the forge. Both functions only write a row in the caller's transaction.
import { printable, truncate } from "../../../../model/text.js";
import type { Transaction } from "../../../platform/db/database.js";
import { type CommitStatus, markCommentDue, upsertStatus } from "../store/report-store.js";

const MAX_LENGTH = 255;

/**
 * Sets a commit's status, which sends nothing if it is the same already. `path` is a page of the dashboard, as in
 * "plans/ID". The description is plain text, of which forges show 140 characters, and is stored in clear.
 */
export function setStatus(tx: Transaction, repoId: string, commit: string, status: CommitStatus): void {
  const [context = "", description = ""] = [status.context, status.description].map((text) =>
    truncate(printable(text), MAX_LENGTH),
  );
  upsertStatus(tx, repoId, commit, { ...status, context, description });
}

/** Has a pull request's comment composed again, and sent if it has changed. It does nothing for a branch's ref. */
export function refreshComment(tx: Transaction, repoId: string, ref: string): void {
  markCommentDue(tx, repoId, ref);
}
