import type { ServiceImpl } from "@connectrpc/connect";
import type { FederationService } from "../../../proto/gen/muster/v1/federation_service_pb.js";
import type { Context } from "../../core/state/context.js";
import { describeToken } from "../../features/admin/tokens.js";
import type { TokenExchange } from "../../features/federation/exchange.js";
import { createRule, deleteRule, listRules, updateRule } from "../../features/federation/rules.js";
import { getCaller, requireAuthenticated } from "./authenticator.js";

export function createFederationService(context: Context): ServiceImpl<typeof FederationService> {
  const { db } = context;
  let loaded: Promise<TokenExchange> | undefined;
  return {
    async createTrustRule(request, call) {
      const rule = await createRule(db, getCaller(call, "user"), request.rule);
      if (!request.checkIssuer || rule.jwks) return { rule };
      const { findIssuerProblem } = await import("../../features/federation/issuer-keys.js");
      return { rule, issuerProblem: await findIssuerProblem(rule.issuer) };
    },
    updateTrustRule: async (request, call) => ({ rule: await updateRule(db, getCaller(call, "user"), request) }),
    listTrustRules: async () => ({ rules: await listRules(db) }),
    deleteTrustRule: async ({ name }, call) => ({ schedules: await deleteRule(db, getCaller(call, "user"), name) }),
    async exchangeToken(request, call) {
      // Most servers never verify an OIDC token, so they do not load the library for it.
      loaded ??= import("../../features/federation/exchange.js").then(
        ({ TokenExchange }) => new TokenExchange(context),
      );
      const { token, secret } = await (await loaded).exchange(request, requireAuthenticated(call.values).account);
      return { token: describeToken(token), secret };
    },
  };
}
