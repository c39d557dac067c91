import type { ServiceImpl } from "@connectrpc/connect";
import type { SecretService } from "../../../proto/gen/muster/v1/secret_service_pb.js";
import { deleteSecret, listSecrets, setSecret } from "../../base/secrets/secrets.js";
import type { Context } from "../../core/state/context.js";
import { findSchedulesUsing } from "../../features/schedules/secret-users.js";
import { keepReplacedSecret } from "../../features/terraform/workspaces/earlier-secrets.js";
import { findWorkspacesUsing } from "../../features/terraform/workspaces/workspaces.js";
import { findVariableSetsUsing } from "../../features/variable-sets/variable-sets.js";
import { getCaller } from "./authenticator.js";

export function createSecretService(context: Context): ServiceImpl<typeof SecretService> {
  return {
    setSecret: (request, call) =>
      setSecret(context, getCaller(call, "user"), request, (tx, id) => keepReplacedSecret(context, tx, id)),
    listSecrets: async ({ pool }, call) => ({ secrets: await listSecrets(context, getCaller(call, "user"), pool) }),
    deleteSecret: async (request, call) => {
      const finders = [findWorkspacesUsing, findVariableSetsUsing, findSchedulesUsing];
      return deleteSecret(context, getCaller(call, "user"), request, finders);
    },
  };
}
