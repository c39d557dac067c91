import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import type { VariableSetService } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import type { Context } from "../../core/state/context.js";
import * as sets from "../../features/variable-sets/variable-sets.js";
import { getCaller } from "./authenticator.js";

export function createVariableSetService(context: Context): ServiceImpl<typeof VariableSetService> {
  const user = (call: HandlerContext) => getCaller(call, "user");
  return {
    createVariableSet: async ({ variableSet }, call) => ({
      variableSet: await sets.createVariableSet(context, user(call), variableSet),
    }),
    updateVariableSet: async ({ variableSet }, call) => ({
      variableSet: await sets.updateVariableSet(context, user(call), variableSet),
    }),
    getVariableSet: async ({ name }, call) => ({ variableSet: await sets.getVariableSet(context, user(call), name) }),
    listVariableSets: async ({ pool }, call) => ({
      variableSets: await sets.listVariableSets(context, user(call), pool),
    }),
    deleteVariableSet: (request, call) => sets.deleteVariableSet(context, user(call), request).then(() => ({})),
  };
}
