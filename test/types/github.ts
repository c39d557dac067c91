// The tests' stand-in for GitHub is compiled here, against GitHub's published types.
import type { paths } from "@octokit/openapi-types";
import { GitHubForge } from "../../server/features/repos/forges/github.js";

export { EVENTS, listRoutes } from "../support/github-api.js";

export class Mistakes extends GitHubForge {
  make(status: keyof paths & "/repos/{owner}/{repo}/statuses/{sha}"): void {
    // @ts-expect-error GitHub has no such path.
    this.get("/repos/{owner}/{repo}/pull", {}, () => {});
    // @ts-expect-error The reply has no such field.
    this.get("/user", {}, (user) => user.username);
    // @ts-expect-error The path needs a commit.
    this.write("post", status, {}, { state: "success" }, () => {});
    // @ts-expect-error Only Gitea has this state.
    this.write("post", status, { sha: "" }, { state: "warning" }, () => {});
    // @ts-expect-error Only an issue can be asked for by its creator.
    this.list("/repos/{owner}/{repo}/pulls", {}, { creator: "ana" }, () => {});
  }
}
