// How a feature acts on pushes and pull requests. `main/head-consumers.ts` lists those that do.
import type { Context } from "../../../core/state/context.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import type { Head } from "../store/head-store.js";
import type { RepoRow } from "../store/repo-store.js";
import type { Source } from "./revision.js";

export interface RepoContext extends Context {
  loadHeadConsumers(): Promise<HeadConsumer[]>;
}

/** A new commit of a branch or a pull request, whose code may run. */
export interface HeadUpdate extends Source {
  repo: RepoRow;
  head: Head;
  /**
   * For a branch, the files that have changed since the consumer last heard of it, and for a pull request those that it
   * changes. Undefined if there is nothing to compare with, and so anything may have changed.
   */
  listChangedPaths(): Promise<string[] | undefined>;
}

export interface RepoUse {
  pool: string;
  workspace?: string;
  /** As in "workspace prod". */
  description: string;
}

/**
 * A consumer hears of each head's changes in order, and acts on each once, whether an event or a poll has shown it. Of
 * several that come before it has acted, it hears only the last. Whatever `supersede`, `prepare` or the work throws has
 * all three tried again later, so a lasting problem with one workspace or file belongs in a status instead.
 */
export interface HeadConsumer {
  /** It is stored with what the consumer has yet to hear. */
  name: string;
  /** Whether pushes to `head.branch`, or with `head.pull` the pull requests into it, are of any interest. */
  follows(db: Queries, repo: RepoRow, head: Pick<Head, "branch" | "pull">): Promise<boolean>;
  /**
   * Runs first for every change, also of a head that has ended or waits for a go-ahead, outside any transaction and
   * perhaps more than once. It ends whatever the consumer began for a lower `version` of the head, and no longer wants.
   */
  supersede(context: Context, repo: RepoRow, head: Head): Promise<void>;
  /**
   * Does the slow part, such as reading and storing files, perhaps more than once. The work that it returns runs in the
   * transaction that records the change as heard, and only if the head is still there.
   */
  prepare(context: Context, update: HeadUpdate): Promise<(tx: Transaction) => Promise<void>>;
  /** Brings statuses and comments up to date with its jobs. The leader calls it about once a second, if a repository exists. */
  report(context: Context): Promise<void>;
  /** Returns its part of a pull request's comment for `head.commit`, in at most `maxLength` characters, or "" for none. */
  renderSection(context: Context, repo: RepoRow, head: Head, maxLength: number): Promise<string>;
  /** Lists what keeps the repository from being deleted, or from leaving a pool. */
  listUses(db: Queries, repo: RepoRow): Promise<RepoUse[]>;
}
