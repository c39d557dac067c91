// Plugs the features into the core, which cannot import them.

import type { StorageContext } from "../base/storage/context.js";
import { Storage } from "../base/storage/storage.js";
import { pinCommits } from "../features/git/pin.js";
import { noticeEndedPlans } from "../features/policies/checker.js";
import { listTunnelOrders } from "../features/tunnels/orders.js";
import { announceMoves } from "../features/webhooks/announce.js";
import { announceDueApprovals, announcePipelines } from "../features/webhooks/announce-store.js";
import { LiveJobCounter } from "../operations/activity/live-job-counter.js";
import { ReplicaMetrics } from "../operations/metrics/replica-metrics.js";
import type { PlatformContext } from "../platform/context.js";
import { Notifier } from "../platform/db/notifier.js";
import type { ServerContext } from "../transport/api/context.js";
import { KINDS } from "./kinds.js";
import { WORKSPACE_EXTENSIONS } from "./workspace-extensions.js";

export function createContext(platform: Omit<PlatformContext, "notifier"> & Partial<StorageContext>): ServerContext {
  const metrics = new ReplicaMetrics();
  const notifier = platform.notifier ?? new Notifier(platform.db, platform.log);
  return {
    ...platform,
    notifier,
    storage: platform.storage ?? new Storage(platform.db),
    liveJobs: new LiveJobCounter(),
    metrics,
    forecasts: new Map(),
    allocatesAtSubmission: true,
    kinds: KINDS,
    loadHeadConsumers: async () => (await import("./head-consumers.js")).HEAD_CONSUMERS,
    workspaceExtensions: WORKSPACE_EXTENSIONS,
    hooks: {
      pinSpecs: pinCommits,
      onJobsMoved(tx, moves) {
        announceMoves(tx, moves);
        noticeEndedPlans(tx, notifier, moves);
        tx.afterCommit(() => {
          for (const move of moves) metrics.countTransition(move);
        });
      },
      onPipelinesEnded: announcePipelines,
      onApprovalsDue: announceDueApprovals,
      listTunnelOrders: (db, agent) => listTunnelOrders(db, platform.settings, agent),
    },
  };
}
