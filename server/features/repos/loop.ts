import type { RepoContext } from "./common/consumer.js";
import { selectRepoIds } from "./store/repo-store.js";
import type { RepoWorker } from "./worker.js";

/** Returns the leader's pass. A server that has no repository never loads the code for one. */
export function createRepoPass(context: RepoContext, stopping: AbortSignal): () => Promise<void> {
  let worker: RepoWorker | undefined;
  return async () => {
    if (!worker && (await selectRepoIds(context.db)).length === 0) return;
    worker ??= new (await import("./worker.js")).RepoWorker(context, stopping);
    await worker.dispatchOnce();
  };
}
