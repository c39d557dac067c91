import type { ServiceImpl } from "@connectrpc/connect";
import type { TriggerService } from "../../../proto/gen/muster/v1/trigger_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { getCaller } from "./authenticator.js";
import { validate } from "./validate.js";

// Most servers have no repository, and so never load this.
const load = () => import("../../features/triggers/manage.js");

export function createTriggerService(context: Context): ServiceImpl<typeof TriggerService> {
  return {
    setTrigger: async (request, call) => (await load()).setTrigger(context, getCaller(call, "user"), request, validate),
    listTriggers: async ({ repo }, call) => ({
      triggers: await (await load()).listTriggers(context, getCaller(call, "user"), repo),
    }),
    deleteTrigger: async ({ repo, name }, call) => {
      await (await load()).deleteTrigger(context, getCaller(call, "user"), repo, name);
      return {};
    },
  };
}
