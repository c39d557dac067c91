import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import type { CreateScheduleRequest, Schedule } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { audit } from "../../base/audit/audit.js";
import type { Context } from "../../core/state/context.js";
import { storeSpecs } from "../../core/state/specs.js";
import { selectNow } from "../../platform/db/clock.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { computeNextTick, validateTiming } from "./cron.js";
import { describeSchedule } from "./describe.js";
import { findSchedule } from "./manage.js";
import { chooseScheduleTokenId } from "./owner.js";
import { insertScheduleIfNew } from "./store.js";
import { admitTemplates, prepareTemplates } from "./templates.js";

export async function createSchedule(context: Context, user: User, request: CreateScheduleRequest): Promise<Schedule> {
  const { db } = context;
  return db.transaction(await prepareSchedule(context, db, user, request));
}

/** Makes the checks that need no transaction, and returns the function that stores the schedule in one. */
export async function prepareSchedule(context: Context, db: Queries, user: User, request: CreateScheduleRequest) {
  const { name, allowOverlap } = request;
  const timing = validateTiming(request);
  const nextTickAt = computeNextTick(timing, await selectNow(db));
  const templates = await prepareTemplates(context, user, name, request.jobs);
  const id = newId("schedule");
  const tokenId = chooseScheduleTokenId(user);

  return async (tx: Transaction): Promise<Schedule> => {
    const { specs, pools, workspace } = await admitTemplates(context, tx, user, id, templates);
    const schedule = { id, name, ...timing, allowOverlap, pools, workspace, nextTickAt, tokenId };
    const isNew = await insertScheduleIfNew(tx, { ...schedule, specIds: specs.map((spec) => spec.id) });
    if (!isNew) {
      const remedy = 'change it with "muster schedule set", or choose another name';
      throw refusal("already_exists", `schedule ${name} already exists; ${remedy}`);
    }
    await storeSpecs(context, tx, specs);
    audit(tx, user, { action: "schedule.create", subject: name, pool: pools });
    return describeSchedule(await findSchedule(tx, user, id));
  };
}
