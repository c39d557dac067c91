// Keeps a workspace's drift schedules in step with it. Its `drift` setting is stored nowhere but in an ordinary schedule,
// which is named after the workspace. So whatever the schedule's own commands change shows in the workspace too.
import { createHash } from "node:crypto";
import { create } from "@bufbuild/protobuf";
import { getErrorMessage } from "../../../model/errors.js";
import { refusal } from "../../../model/refusal.js";
import { CreateScheduleRequestSchema } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { takeOverAndRetime } from "../schedules/change.js";
import { prepareSchedule } from "../schedules/create.js";
import { computeNextTick, validateTiming } from "../schedules/cron.js";
import { removeSchedule } from "../schedules/manage.js";
import { type ScheduleRow, selectSchedule, selectSchedulesByName } from "../schedules/store.js";
import { emptySchedules, moveSchedules } from "../schedules/workspaces.js";
import type { WorkspaceExtension, WorkspaceIdentity } from "../terraform/extensions/extension.js";

const SUFFIX = "-drift";
const MAX_SCHEDULE_NAME_LENGTH = 63;
const DIGEST_LENGTH = 8;
const FIELD = "settings.drift";

export const driftExtension: WorkspaceExtension = {
  async onSaved(context, tx, user, { row, before, after }) {
    if (before && before.pool !== row.pool) await moveSchedules(context, tx, row.name, row.pool);
    if (after.drift && after.stateOnly)
      throw refusal("invalid", "a workspace that only stores state has no plans to find drift with", FIELD);
    if (after.drift === (before?.drift ?? "")) return;
    if (after.drift) await saveSchedule(context, tx, user, row, readCron(after.drift));
    else await removeOwnSchedule(tx, user, row);
  },

  async beforeDeleted(context, tx, user, row) {
    await removeOwnSchedule(tx, user, row);
    await emptySchedules(context, tx, row.name);
  },

  async describe(db, _user, workspaces) {
    const names = workspaces.map(({ name }) => formatScheduleName(name));
    const schedules = new Map((await selectSchedulesByName(db, names)).map((row) => [row.name, row]));
    for (const workspace of workspaces) {
      const { name, settings } = workspace;
      const schedule = schedules.get(formatScheduleName(name));
      if (!settings || !schedule || !isScheduleFor(schedule, { name, pool: settings.pool })) continue;
      settings.drift = schedule.cron;
      workspace.driftSchedule = schedule.name;
    }
  },
};

async function saveSchedule(context: Context, tx: Transaction, user: User, row: WorkspaceIdentity, cron: string) {
  const name = formatScheduleName(row.name);
  const existing = await selectSchedule(tx, name);
  if (existing && isScheduleFor(existing, row)) return takeOverAndRetime(context, tx, user, existing, cron);
  if (existing) {
    const remedy = `delete it, or run: muster schedule create NAME --cron CRON --workspace ${row.name}`;
    throw refusal("wrong_state", `--drift needs the name ${name}, which another schedule has; ${remedy}`, FIELD);
  }
  const jobs = [{ kind: { case: "terraform", value: { workspace: row.name } } } as const];
  const store = await prepareSchedule(context, tx, user, create(CreateScheduleRequestSchema, { name, cron, jobs }));
  await store(tx);
}

async function removeOwnSchedule(tx: Transaction, user: User, row: WorkspaceIdentity): Promise<void> {
  const schedule = await selectOwnSchedule(tx, row);
  if (schedule) await removeSchedule(tx, user, schedule);
}

async function selectOwnSchedule(db: Queries, row: WorkspaceIdentity): Promise<ScheduleRow | undefined> {
  const schedule = await selectSchedule(db, formatScheduleName(row.name));
  return schedule && isScheduleFor(schedule, row) ? schedule : undefined;
}

function isScheduleFor({ workspace, pools }: ScheduleRow, { name, pool }: WorkspaceIdentity): boolean {
  return workspace === name && pools.includes(pool);
}

/** Validates the expression ahead of the schedule, so that the refusal names the workspace's field. */
function readCron(cron: string): string {
  try {
    const timing = validateTiming({ cron, timezone: "" });
    computeNextTick(timing, new Date());
    return timing.cron;
  } catch (error) {
    throw refusal("invalid", getErrorMessage(error), FIELD);
  }
}

/** A workspace's name may be longer than a schedule's. */
function formatScheduleName(workspace: string): string {
  const room = MAX_SCHEDULE_NAME_LENGTH - SUFFIX.length;
  if (workspace.length <= room) return workspace + SUFFIX;
  const digest = createHash("sha256").update(workspace).digest("hex").slice(0, DIGEST_LENGTH);
  return `${workspace.slice(0, room - DIGEST_LENGTH - 1)}-${digest}${SUFFIX}`;
}
