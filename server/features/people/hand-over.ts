import { refusal } from "../../../model/refusal.js";
import type { HandOverScheduleRequest } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { type Schedule, ScheduleService } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { toUser, type User } from "../../base/access/callers.js";
import { ensurePersonToken } from "../../base/access/people-store.js";
import { authorize } from "../../base/access/permissions.js";
import { listPlaces, ownsServer, requireRole } from "../../base/access/rights.js";
import type { Context } from "../../core/state/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { changeScheduleOwner } from "../schedules/change.js";
import { findSchedule } from "../schedules/manage.js";
import type { ScheduleRow } from "../schedules/store.js";
import { findPerson } from "./people.js";

export async function handOverSchedule(
  context: Context,
  caller: User,
  request: HandOverScheduleRequest,
): Promise<Schedule> {
  const { person } = request;
  const schedule = await findSchedule(context.db, caller, request.schedule);
  if (!person || person === caller.token.person?.name)
    return changeScheduleOwner(context, caller, schedule, async () => caller);
  if (!ownsServer(caller)) {
    const remedy = `ask them to run: muster schedule hand-over ${schedule.name}`;
    throw refusal("forbidden", `only an admin of every pool can make a schedule run as someone else; ${remedy}`);
  }
  return changeScheduleOwner(context, caller, schedule, (tx) => findHeir(tx, person, schedule));
}

async function findHeir(tx: Transaction, name: string, schedule: ScheduleRow): Promise<User> {
  const token = await ensurePersonToken(tx, (await findPerson(tx, name)).id);
  if (!token) throw refusal("wrong_state", `${name} has been disabled; choose someone else`);
  if (!token.person?.isConfirmed)
    throw refusal("wrong_state", `the identity provider no longer vouches for ${name}, who must first sign in again`);
  const heir = toUser(token);
  for (const place of listPlaces(schedule)) requireRole(heir, "operator", place, `owning schedule ${schedule.name}`);
  return authorize(heir, ScheduleService.method.createSchedule);
}
