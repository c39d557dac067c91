import { collectOnce } from "../base/blobs/collect.js";
import { collectObjects } from "../base/storage/collect.js";
import { cancelStrandedJobs } from "../core/dispatch/reassign.js";
import { sweepOnce } from "../core/dispatch/sweep.js";
import { scheduleOnce } from "../core/scheduler/pass.js";
import { StalledPools } from "../core/scheduler/stalled-pools.js";
import { releaseDelayedJobs } from "../core/state/job-store.js";
import { createScalingPass } from "../features/machines/loop/scaling-pass.js";
import { PolicyChecker } from "../features/policies/checker.js";
import { createRepoPass } from "../features/repos/loop.js";
import { removeOrphanedMirrors } from "../features/repos/mirror/folders.js";
import { fireDueTriggers } from "../features/run-triggers/fire.js";
import { fireDueSchedules } from "../features/schedules/fire.js";
import { CHECK_PASS_MS, ProviderChecks } from "../features/sso/checks.js";
import { applyDuePlans } from "../features/terraform/plans/auto-apply.js";
import { collectSealedFiles } from "../features/terraform/sealed/files.js";
import { recountOneState } from "../features/terraform/state/states.js";
import { sweepQueues } from "../features/terraform/store/queue-store.js";
import { purgeOneDeletedWorkspace } from "../features/terraform/workspaces/deleted-workspaces.js";
import { dropExpiredDeliveries, WebhookDispatcher } from "../features/webhooks/dispatcher.js";
import { sampleQueueDepths } from "../operations/activity/steps.js";
import { collectJobCounts } from "../operations/activity/store.js";
import { sealOnce } from "../operations/encryption/backlogs.js";
import { expireOnce } from "../operations/retention/pass.js";
import { createMovePass } from "../operations/storage/move.js";
import { createPackPass } from "../operations/storage/pack-logs.js";
import { Leadership, type Uptime } from "../platform/db/leadership.js";
import { Reclaimer } from "../platform/disk/reclaim.js";
import type { Loop, Loops } from "../platform/loops.js";
import type { ServerContext } from "../transport/api/context.js";

const MAX_TICK_MS = 1000;
const SEAL_MS = 2000;
const STORAGE_MS = 2000;
const POLICY_MS = 5000;
const MAX_EXPIRY_WAIT_MS = 10_000;
// Both run several times within the shortest step of a chart.
const SAMPLE_MS = 3000;
const SAVE_MS = 2000;

/**
 * Starts the background loops. Every replica runs them, but those started with `asLeader` do something only on the
 * leader.
 */
export function startBackgroundLoops(context: ServerContext, loops: Loops, holder: string): Leadership {
  const { db, notifier, metrics, settings } = context;
  const tickMs = Math.min(MAX_TICK_MS, settings.heartbeatMs / 2);
  const leadership = new Leadership(db, holder, tickMs);
  const asLeader = (loop: Omit<Loop, "pass">, pass: (uptime: Uptime) => Promise<unknown>) =>
    loops.start({ ...loop, pass: async () => leadership.uptime && pass(leadership.uptime) });

  loops.start({
    name: "leadership",
    everyMs: tickMs,
    on: ["leader"],
    async pass() {
      const wasLeader = leadership.uptime !== undefined;
      await leadership.renew();
      if (wasLeader === (leadership.uptime !== undefined)) return;
      context.log.info(wasLeader ? "another replica leads now" : "this replica leads");
      notifier.sendLocally("schedule");
    },
  });
  const stalledPools = new StalledPools(notifier);
  asLeader({ name: "scheduler", everyMs: MAX_TICK_MS, on: ["schedule"] }, () =>
    metrics.timePass(() => scheduleOnce(context, stalledPools)),
  );
  asLeader({ name: "retry", everyMs: tickMs }, async () => {
    if ((await releaseDelayedJobs(db)) > 0) notifier.sendLocally("schedule");
  });
  asLeader({ name: "workspace queue", everyMs: tickMs }, async () => {
    if (await sweepQueues(db)) notifier.sendLocally("schedule");
  });
  asLeader({ name: "sweep", everyMs: tickMs }, (uptime) => sweepOnce(context, uptime));
  asLeader({ name: "schedules", everyMs: tickMs }, ({ until }) => fireDueSchedules(context, until));
  const expiryMs = Math.min(MAX_EXPIRY_WAIT_MS, settings.retentionMs / 2);
  asLeader({ name: "retention", everyMs: expiryMs }, ({ until }) => expireOnce(context, until));
  asLeader({ name: "stranded job", everyMs: expiryMs }, () => cancelStrandedJobs(context));
  asLeader({ name: "blob", everyMs: expiryMs }, ({ until }) => collectOnce(db, until, context.disk));
  asLeader({ name: "sealed file", everyMs: expiryMs }, ({ until }) => collectSealedFiles(db, until, context.disk));
  asLeader({ name: "object", everyMs: STORAGE_MS, isOptional: true }, () => collectObjects(context));
  asLeader({ name: "storage move", everyMs: STORAGE_MS, isOptional: true }, createMovePass(context));
  asLeader(
    { name: "log packing", everyMs: Math.min(expiryMs, settings.heartbeatMs), isOptional: true },
    createPackPass(context),
  );
  asLeader({ name: "deleted workspace", everyMs: expiryMs }, ({ until }) => purgeOneDeletedWorkspace(context, until));
  asLeader({ name: "state recount", everyMs: expiryMs }, () => recountOneState(context));
  asLeader({ name: "queue depth", everyMs: SAMPLE_MS }, () => sampleQueueDepths(context));
  asLeader({ name: "activity", everyMs: SAVE_MS }, () => collectJobCounts(db));
  const reclaimer = context.disk && new Reclaimer(context.disk, db);
  if (reclaimer)
    loops.start({ name: "disk", everyMs: MAX_TICK_MS, isOptional: true, pass: () => reclaimer.reclaimOnce() });
  const dispatcher = new WebhookDispatcher(context, loops.stopping);
  asLeader({ name: "webhook", everyMs: tickMs }, () => dispatcher.dispatchOnce());
  asLeader({ name: "webhook queue", everyMs: expiryMs }, ({ until }) => dropExpiredDeliveries(context, until));
  asLeader({ name: "repository", everyMs: tickMs, on: ["repos"] }, createRepoPass(context, loops.stopping));
  loops.start({ name: "mirror", everyMs: expiryMs, isOptional: true, pass: () => removeOrphanedMirrors(context) });
  const pass = createScalingPass(context, leadership, loops.stopping);
  loops.start({ name: "machine", everyMs: tickMs, on: ["machines"], pass });
  // Every replica encrypts what is waiting, since the leader may be one that lacks the key.
  loops.start({ name: "sealing", everyMs: Math.min(SEAL_MS, settings.heartbeatMs), pass: () => sealOnce(context) });
  // For the same reason, every replica checks plans against policies, and submits the applies and plans that are due.
  const checker = new PolicyChecker(context, loops.stopping);
  loops.start({
    name: "policy",
    everyMs: POLICY_MS,
    on: ["policies"],
    isOptional: true,
    pass: () => checker.startDueChecks(),
  });
  loops.start({ name: "auto-apply", everyMs: tickMs, isOptional: true, pass: () => applyDuePlans(context) });
  const checks = settings.oidc && new ProviderChecks(context, settings.oidc);
  const checkMs = Math.min(CHECK_PASS_MS, settings.heartbeatMs / 2);
  if (checks) loops.start({ name: "sign-on", everyMs: checkMs, isOptional: true, pass: () => checks.checkOnce() });
  loops.start({ name: "run trigger", everyMs: tickMs, isOptional: true, pass: () => fireDueTriggers(context) });
  return leadership;
}
