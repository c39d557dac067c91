import type { HandlerContext, ServiceImpl } from "@connectrpc/connect";
import type { RepoService } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import type { RepoContext } from "../../features/repos/common/consumer.js";
import { getRepo, listRepos } from "../../features/repos/describe.js";
import { getCaller } from "./authenticator.js";

export function createRepoService(context: RepoContext): ServiceImpl<typeof RepoService> {
  const user = (call: HandlerContext) => getCaller(call, "user");
  // Most servers never call a forge, so they do not load the code for it.
  const load = () => import("../../features/repos/manage.js");
  return {
    createRepo: async (request, call) => (await load()).createRepo(context, user(call), request, call.signal),
    listRepos: async (_request, call) => ({ repos: await listRepos(context, user(call)) }),
    getRepo: async ({ name }, call) => ({ repo: await getRepo(context, user(call), name) }),
    updateRepo: async (request, call) => (await load()).updateRepo(context, user(call), request, call.signal),
    deleteRepo: async ({ name }, call) => (await load()).deleteRepo(context, user(call), name).then(() => ({})),
    syncRepo: async ({ name }, call) => (await load()).askForSync(context, user(call), name).then(() => ({})),
    async allowPullRequest(request, call) {
      await (await import("../../features/repos/heads/go-ahead.js")).allowPull(context, user(call), request);
      return {};
    },
  };
}
