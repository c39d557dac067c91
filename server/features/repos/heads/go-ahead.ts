// The code of a pull request from a fork, or by someone without write access, runs only once a maintainer has allowed
// that very commit. A go-ahead names the full hash, since its author could make two commits whose hashes start alike.
// It is only recorded here. The sync that follows acts on it, if the pull request has not changed by then.
import { refusal } from "../../../../model/refusal.js";
import { shortenCommit } from "../../../../model/repos.js";
import type { AllowPullRequestRequest } from "../../../../proto/gen/muster/v1/repo_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { type AuditChange, audit, auditServer } from "../../../base/audit/audit.js";
import type { Context } from "../../../core/state/context.js";
import { findRepo } from "../common/access.js";
import { describeFailure } from "../common/failures.js";
import { type Forge, type Pull, RateLimitError } from "../forges/forge.js";
import { formatGoAhead } from "../reports/comment.js";
import { type Head, hasEnded, selectHead, selectHeads, storeGoAhead, toPullRef } from "../store/head-store.js";
import { type RepoRow, requestSync } from "../store/repo-store.js";

// A pull request's time of change counts whole seconds, so a comment in the same second does not move it.
const SETTLE_MS = 2000;

export async function allowPull(context: Context, user: User, { name, number, commit }: AllowPullRequestRequest) {
  await context.db.transaction(async (tx) => {
    const repo = await findRepo(tx, user, name);
    // This locks the repository, so no sync moves the head meanwhile.
    await requestSync(tx, repo.id, "user");
    const head = await selectHead(tx, repo.id, toPullRef(number));
    if (!head || hasEnded(head))
      throw refusal(
        "not_found",
        `repository ${name} has no open pull request ${number}; see: muster repo show ${name}`,
      );
    if (head.commit !== commit)
      throw refusal("wrong_state", `pull request ${number} is at ${head.commit}; review that commit first`);
    await storeGoAhead(tx, head, user.name);
    audit(tx, user, describeGoAhead(repo, head));
  });
  context.notifier.send("repos");
}

/** Looks for go-aheads among comments, and reads those of a pull request again only once it has changed. */
export class CommentReader {
  #read = new Map<string, { state: string; firstAt: number; isSettled: boolean }>();

  constructor(private readonly forge: Forge) {}

  /** Anyone can fill a pull request with comments, so one that cannot be read only goes on waiting. */
  async recordGoAheads({ db, log }: Context, repo: RepoRow, open: Pull[]): Promise<void> {
    const waiting = (await selectHeads(db, repo.id)).filter(
      ({ state, commit, allowedCommit }) => state === "waiting" && allowedCommit !== commit,
    );
    const changeTimes = new Map(open.map(({ number, updatedAt }) => [number, updatedAt]));
    this.#read = new Map([...this.#read].filter(([ref]) => waiting.some((head) => head.ref === ref)));
    for (const head of waiting) {
      const number = head.pull?.number ?? 0;
      const account = await this.#findGoAhead(repo, head, number, changeTimes.get(number)).catch((error) => {
        if (error instanceof RateLimitError) throw error;
        log.warn(
          `repository ${repo.name}: cannot read the comments of pull request ${number}: ${describeFailure(error)}`,
        );
      });
      if (!account) continue;
      await db.transaction(async (tx) => {
        await requestSync(tx, repo.id, "user");
        if (await storeGoAhead(tx, head, account)) auditServer(tx, describeGoAhead(repo, head, account));
      });
    }
  }

  async #findGoAhead(repo: RepoRow, head: Head, number: number, updatedAt = ""): Promise<string | undefined> {
    const [state, now] = [`${head.version} ${updatedAt}`, performance.now()];
    const last = this.#read.get(head.ref);
    if (last?.state === state && last.isSettled) return undefined;
    const since = head.commentsSince ?? undefined;
    const matching = (await this.forge.listComments(number, since)).filter(
      ({ author, start, isEdited, createdAt }) =>
        // The whole comment must match, so that quoting Muster's own gives no go-ahead.
        normalize(start) === formatGoAhead(head.commit) &&
        // On Gitea, one who may not push may still be able to edit others' comments, and Muster's is always there.
        !isEdited &&
        author !== repo.account &&
        (!since || createdAt >= since),
    );
    for (const account of new Set(matching.map(({ author }) => author)))
      if (await this.forge.canWrite(account)) return account;
    const firstAt = last?.state === state ? last.firstAt : now;
    this.#read.set(head.ref, { state, firstAt, isSettled: now - firstAt > SETTLE_MS });
    return undefined;
  }
}

function describeGoAhead(repo: RepoRow, { pull, commit }: Head, account?: string): AuditChange {
  const detail = `pull request ${pull?.number} at ${shortenCommit(commit)}`;
  const origin = account ? `, by a comment of ${account}` : "";
  return { action: "repo.allow", subject: repo.name, pool: repo.pools, detail: detail + origin };
}

function normalize(text: string): string {
  return text
    .replace(/[\s`]+/g, " ")
    .trim()
    .toLowerCase();
}
