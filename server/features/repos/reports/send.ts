import type { RepoContext } from "../common/consumer.js";
import { computeBackoffMs, describeFailure } from "../common/failures.js";
import { type Forge, isAnswer, RateLimitError } from "../forges/forge.js";
import { type RepoRow, storePause } from "../store/repo-store.js";
import * as store from "../store/report-store.js";
import { sendComment } from "./comment.js";

/**
 * Sends a status and a comment in turn, until none is due, and returns whether it has come that far. It stops at a
 * failure, so that a forge in trouble gets one call in each pass, and no more.
 */
export async function sendReports(context: RepoContext, repo: RepoRow, forge: Forge): Promise<boolean> {
  for (;;) {
    const status = await sendDueStatus(context, repo, forge);
    if (status?.retryInMs !== undefined) return false;
    const comment = await sendDueComment(context, repo, forge);
    if (comment?.retryInMs !== undefined) return false;
    if (!status && !comment) return true;
  }
}

async function sendDueStatus(context: RepoContext, repo: RepoRow, forge: Forge): Promise<store.Attempt | undefined> {
  const row = await store.selectDueStatus(context.db, repo.id);
  if (!row) return undefined;
  const url = `${context.settings.publicUrl ?? "http://localhost"}/${row.path}`;
  const attempt = await forge.setStatus(row.commit, { ...row, url }).then(
    () => ({}),
    (error) => judgeFailure(context, repo, row, "set a status", error),
  );
  await store.recordStatusAttempt(context.db, row, attempt);
  return attempt;
}

async function sendDueComment(context: RepoContext, repo: RepoRow, forge: Forge): Promise<store.Attempt | undefined> {
  const row = await store.claimDueComment(context.db, repo.id);
  if (!row) return undefined;
  const { sent, attempt } = await sendComment(context, repo, forge, row).then(
    (sent) => ({ sent, attempt: {} }),
    // The forge may have taken the text without its answer arriving, so what it has is no longer known.
    async (error) => ({
      sent: { ...row, sentDigest: null },
      attempt: await judgeFailure(context, repo, row, "write a comment", error),
    }),
  );
  await store.recordCommentAttempt(context.db, sent, attempt);
  return attempt;
}

async function judgeFailure(
  { db, log }: RepoContext,
  repo: RepoRow,
  row: { tries: number; problem: string },
  action: string,
  error: unknown,
): Promise<store.Attempt> {
  // The server is stopping, or has a new token, and the forge is not to blame.
  if (error instanceof Error && error.name === "AbortError") return { problem: row.problem, retryInMs: 0 };
  const problem = `cannot ${action}: ${describeFailure(error)}`;
  if (problem !== row.problem) log.warn(`repository ${repo.name}: ${problem}`);
  if (error instanceof RateLimitError) {
    await storePause(db, repo, error.until);
    return { problem, retryInMs: 0 };
  }
  // The request itself is at fault, as when a commit has had the most statuses that it may.
  return isAnswer(error, 400, 410, 413, 422) ? { problem } : { problem, retryInMs: computeBackoffMs(row.tries) };
}
