import type { RepoContext } from "./common/consumer.js";
import { describeFailure } from "./common/failures.js";
import { openRemote, type Remote } from "./common/remote.js";
import { deliverHeads } from "./heads/deliver.js";
import { CommentReader } from "./heads/go-ahead.js";
import { syncRepo } from "./heads/sync.js";
import { locateMirror } from "./mirror/folders.js";
import { dropOtherRefs } from "./mirror/mirror.js";
import { sendReports } from "./reports/send.js";
import { deleteEndedHeads, selectHeads } from "./store/head-store.js";
import { beginSync, type RepoRow, selectDueWork, selectRepo, selectRepoIds } from "./store/repo-store.js";
import { deleteOldStatuses } from "./store/report-store.js";

/** What is remembered of a repository for as long as its URL and its token stay the same. */
interface Session {
  repo: RepoRow;
  ending: AbortController;
  sources: Promise<Remote & { comments: CommentReader }>;
}

const KEEP_MS = 7 * 86_400_000;
const EXPIRY_MS = 3_600_000;

/**
 * Does the work that is due for repositories. Each syncs, delivers and reports in tasks of its own, which hold no
 * database connection while they wait. So a forge that hangs delays no other, and a slow report delays no plan.
 */
export class RepoWorker {
  readonly #tasks = new Map<string, Promise<void>>();
  readonly #failures = new Map<string, string>();
  readonly #sessions = new Map<string, Session>();
  #expiredAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly context: RepoContext,
    private readonly stopping: AbortSignal,
  ) {
    stopping.addEventListener("abort", () => this.#endSessionsBut([]));
  }

  /** Starts what is due and not under way, without waiting for it. Returns whether any work for a repository was due. */
  async dispatchOnce(): Promise<boolean> {
    const due = await selectDueWork(this.context.db);
    this.#endSessionsBut(due.map(({ id }) => id));
    if (due.length === 0 || this.stopping.aborted) return false;
    for (const { id, sync, deliver, report } of due) {
      if (sync) this.#start(`the sync of ${id}`, () => this.#sync(id));
      if (deliver) this.#start(`the deliveries of ${id}`, () => this.#deliver(id));
      if (report) this.#start(`the reports of ${id}`, () => this.#report(id));
    }
    for (const consumer of await this.context.loadHeadConsumers())
      this.#start(`the reports of ${consumer.name}`, () => consumer.report(this.context).then(() => false));
    if (performance.now() - this.#expiredAt > EXPIRY_MS) this.#start("the expiry of old heads", () => this.#expire());
    return due.some(({ sync, deliver, report }) => sync || deliver || report);
  }

  async settled(): Promise<void> {
    await Promise.all(this.#tasks.values());
  }

  /** A task returns whether to look at once for work that has become due meanwhile. */
  #start(name: string, task: () => Promise<boolean>): void {
    if (this.#tasks.has(name)) return;
    const run = async () => {
      const mayBeMore = await task().then(
        (result) => {
          this.#failures.delete(name);
          return result;
        },
        (error) => this.#noteFailure(name, error),
      );
      this.#tasks.delete(name);
      if (mayBeMore) this.context.notifier.sendLocally("repos");
    };
    this.#tasks.set(name, run());
  }

  #noteFailure(name: string, error: unknown): false {
    const failure = describeFailure(error);
    if (failure !== this.#failures.get(name) && !this.stopping.aborted)
      this.context.log.warn(`${name} failed: ${failure}`);
    this.#failures.set(name, failure);
    return false;
  }

  async #sync(id: string): Promise<boolean> {
    const sync = await beginSync(this.context.db, id);
    if (!sync) return false;
    const { sources, ending } = this.#findSession(sync);
    const remote = await sources;
    const pulls = await syncRepo(this.context, sync, remote, ending.signal);
    // Strangers decide how many comments there are, so no sync waits for them to be read.
    if (pulls)
      this.#start(`the go-aheads of ${id}`, () =>
        remote.comments.recordGoAheads(this.context, sync, pulls).then(() => true),
      );
    return true;
  }

  async #deliver(id: string): Promise<boolean> {
    const repo = await selectRepo(this.context.db, id);
    if (!repo) return false;
    const { sources, ending } = this.#findSession(repo);
    await deliverHeads(this.context, id, await sources, ending.signal);
    return true;
  }

  async #report(id: string): Promise<boolean> {
    const repo = await selectRepo(this.context.db, id);
    return repo ? sendReports(this.context, repo, (await this.#findSession(repo).sources).forge) : false;
  }

  async #expire(): Promise<boolean> {
    this.#expiredAt = performance.now();
    await deleteOldStatuses(this.context.db, KEEP_MS);
    await deleteEndedHeads(this.context.db, KEEP_MS);
    for (const id of await selectRepoIds(this.context.db)) {
      const kept = (await selectHeads(this.context.db, id)).map(({ ref }) => ref);
      await dropOtherRefs(locateMirror(this.context, id), kept);
    }
    return false;
  }

  #findSession(repo: RepoRow): Session {
    this.stopping.throwIfAborted();
    const earlier = this.#sessions.get(repo.id);
    if (earlier?.repo.url === repo.url && earlier.repo.sealed.equals(repo.sealed)) return earlier;
    earlier?.ending.abort();
    const ending = new AbortController();
    const sources = openRemote(this.context, repo, ending.signal).then((remote) => ({
      ...remote,
      comments: new CommentReader(remote.forge),
    }));
    sources.catch(() => this.#sessions.delete(repo.id));
    const session = { repo, ending, sources };
    this.#sessions.set(repo.id, session);
    return session;
  }

  #endSessionsBut(kept: string[]): void {
    for (const [id, { ending }] of this.#sessions) {
      if (kept.includes(id)) continue;
      ending.abort();
      this.#sessions.delete(id);
    }
  }
}
