// The code of a pull request from a fork, or by someone without write access, runs only once a maintainer has allowed
// that very commit. A go-ahead names the full hash, since its author could make two commits whose hashes start alike.
import { refusal } from "../../../../model/refusal.js";
import { shortenCommit } from "../../../../model/repos.js";
import type { AllowPullRequestRequest } from "../../../../proto/gen/muster/v1/repo_service_pb.js";
import type { User } from "../../../base/access/callers.js";
import { type AuditChange, audit } from "../../../base/audit/audit.js";
import type { Context } from "../../../core/state/context.js";
import { findRepo } from "../common/access.js";
import type { Forge, Pull } from "../forges/forge.js";
import { formatGoAhead } from "../reports/comment.js";
import { hasEnded, selectHead, storeGoAhead, toPullRef } from "../store/head-store.js";
import { type RepoRow, requestSync } from "../store/repo-store.js";

// A pull request's time of change counts whole seconds, so a comment in the same second does not move it.
const SETTLE_MS = 2000;

/** Only records the go-ahead. The sync that follows acts on it, if the pull request is still at that commit. */
export async function allowPull(context: Context, user: User, { name, number, commit }: AllowPullRequestRequest) {
  await context.db.transaction(async (tx) => {
    const repo = await findRepo(tx, user, name);
    await requestSync(tx, repo.id, "user");
    const head = await selectHead(tx, repo.id, toPullRef(number));
    if (!head || hasEnded(head))
      throw refusal(
        "not_found",
        `repository ${name} has no open pull request ${number}; see: muster repo show ${name}`,
      );
    const isStored = await storeGoAhead(tx, repo.id, head.ref, commit, user.name);
    if (!isStored)
      throw refusal("wrong_state", `pull request ${number} is at ${head.commit}; review that commit first`);
    audit(tx, user, describeGoAhead(repo, { number, commit }));
  });
  context.notifier.send("repos");
}

export function describeGoAhead(repo: RepoRow, pull: Pick<Pull, "number" | "commit">, account?: string): AuditChange {
  const detail = `pull request ${pull.number} at ${shortenCommit(pull.commit)}`;
  const origin = account ? `, by a comment of ${account}` : "";
  return { action: "repo.allow", subject: repo.name, pool: repo.pools, detail: detail + origin };
}

/** Looks for go-aheads among comments, and reads those of a pull request again only once it has changed. */
export class CommentReader {
  readonly #read = new Map<number, { state: string; firstAt: number; isSettled: boolean }>();

  constructor(private readonly forge: Forge) {}

  /** Returns the account that has given the go-ahead, if one has. */
  async findGoAhead({ number, commit, updatedAt }: Pull): Promise<string | undefined> {
    const [state, now] = [`${commit} ${updatedAt}`, performance.now()];
    const last = this.#read.get(number);
    if (last?.state === state && last.isSettled) return undefined;
    const comments = await this.forge.listComments(number);
    // The whole comment must match, so that quoting Muster's own gives no go-ahead.
    const matching = comments.filter(({ start }) => normalize(start) === formatGoAhead(commit));
    for (const account of new Set(matching.map(({ author }) => author)))
      if (await this.forge.canWrite(account)) return account;
    const firstAt = last?.state === state ? last.firstAt : now;
    this.#read.set(number, { state, firstAt, isSettled: now - firstAt > SETTLE_MS });
    return undefined;
  }

  forget(number: number): void {
    this.#read.delete(number);
  }
}

function normalize(text: string): string {
  return text
    .replace(/[\s`]+/g, " ")
    .trim()
    .toLowerCase();
}
