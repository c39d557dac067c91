import type { ServiceImpl } from "@connectrpc/connect";
import type { ScheduleService } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { runSchedule, updateSchedule } from "../../features/schedules/change.js";
import { createSchedule } from "../../features/schedules/create.js";
import {
  deleteSchedule,
  getSchedule,
  listSchedules,
  pauseSchedule,
  resumeSchedule,
} from "../../features/schedules/manage.js";
import { getCaller } from "./authenticator.js";

export function createScheduleService(context: Context): ServiceImpl<typeof ScheduleService> {
  const { db } = context;
  return {
    createSchedule: async (request, call) => ({
      schedule: await createSchedule(context, getCaller(call, "user"), request),
    }),
    listSchedules: async (_request, call) => ({ schedules: await listSchedules(db, getCaller(call, "user")) }),
    getSchedule: async ({ name }, call) => ({ schedule: await getSchedule(context, getCaller(call, "user"), name) }),
    updateSchedule: async (request, call) => ({
      schedule: await updateSchedule(context, getCaller(call, "user"), request),
    }),
    runSchedule: async ({ name }, call) => ({ pipeline: await runSchedule(context, getCaller(call, "user"), name) }),
    pauseSchedule: async ({ name }, call) => ({ schedule: await pauseSchedule(db, getCaller(call, "user"), name) }),
    resumeSchedule: async ({ name }, call) => ({ schedule: await resumeSchedule(db, getCaller(call, "user"), name) }),
    deleteSchedule: async ({ name }, call) => {
      await deleteSchedule(db, getCaller(call, "user"), name);
      return {};
    },
  };
}
