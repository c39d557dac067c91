import type { ServiceImpl } from "@connectrpc/connect";
import type { PolicyService } from "../../../proto/gen/muster/v1/policy_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { deletePolicy, listPolicies, setPolicy } from "../../features/policies/manage.js";
import { getCaller } from "./authenticator.js";

export function createPolicyService(context: Context): ServiceImpl<typeof PolicyService> {
  return {
    setPolicy: (request, call) => setPolicy(context, getCaller(call, "user"), request, call.signal),
    listPolicies: async (_request, call) => ({ policies: await listPolicies(context, getCaller(call, "user")) }),
    deletePolicy: ({ name }, call) => deletePolicy(context, getCaller(call, "user"), name).then(() => ({})),
  };
}
