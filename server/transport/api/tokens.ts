import type { ServiceImpl } from "@connectrpc/connect";
import { CLI_CLIENT_ID } from "../../../model/login.js";
import { toRightMessage } from "../../../model/rights.js";
import { VERSION } from "../../../model/version.js";
import type { TokenService } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { getUserId } from "../../base/access/callers.js";
import type { Context } from "../../core/state/context.js";
import { createSignInLink } from "../../features/admin/sign-in.js";
import { createToken, describeToken, listTokens, revokeToken } from "../../features/admin/tokens.js";
import {
  answerDeviceLogin,
  finishDeviceLogin,
  getDeviceLogin,
  startDeviceLogin,
} from "../../features/login/device-logins.js";
import { approveLogin, endLogin, exchangeLoginCode } from "../../features/login/login.js";
import { addScheduleNames } from "../../features/schedules/stalls.js";
import { describeMembership } from "../../features/sso/membership.js";
import { only } from "../../platform/db/database.js";
import { getCaller, requireAuthenticated } from "./authenticator.js";

export function createTokenService(context: Context): ServiceImpl<typeof TokenService> {
  return {
    createToken: (request, call) => createToken(context, getCaller(call, "user"), request),
    listTokens: async (_request, call) => ({
      tokens: await addScheduleNames(context, await listTokens(context, getCaller(call, "user"))),
    }),
    revokeToken: async (request, call) => {
      const token = await revokeToken(context, getCaller(call, "user"), request);
      return { token: only(await addScheduleNames(context, [token])) };
    },
    createSignInLink: async (_request, call) => ({ path: await createSignInLink(context.db, getCaller(call, "user")) }),
    approveLogin: async (request, call) => ({
      redirectUrl: await approveLogin(context, getCaller(call, "user"), request),
    }),
    getLoginOptions: () => ({ issuer: context.settings.oidc?.issuer, publicUrl: context.settings.publicUrl }),
    // The account of a call that needs no token is the address that it came from.
    startDeviceLogin: (_request, call) => startDeviceLogin(context, requireAuthenticated(call.values).account),
    getDeviceLogin: ({ userCode }) => getDeviceLogin(context, userCode),
    answerDeviceLogin: async (request, call) => {
      await answerDeviceLogin(context, getCaller(call, "user"), request);
      return {};
    },
    finishLogin: async ({ proof }) => {
      if (proof.case !== "authorization") return { secret: await finishDeviceLogin(context, proof.value ?? "") };
      return { secret: (await exchangeLoginCode(context, { ...proof.value, clientId: CLI_CLIENT_ID })).secret };
    },
    endLogin: async ({ secret }) => ({ wasLogin: await endLogin(context, secret) }),
    whoAmI: async (_request, call) => {
      const caller = getCaller(call, "user", "job");
      const server = { serverVersion: VERSION, publicUrl: context.settings.publicUrl };
      if (caller.kind === "job") return { ...server, caller: { case: "job", value: caller } };
      return {
        ...server,
        caller: { case: "user", value: describeToken(caller.token) },
        rights: caller.rights.map(toRightMessage),
        userId: getUserId(caller),
        userName: caller.name,
        membership: await describeMembership(context.db, caller),
      };
    },
  };
}
