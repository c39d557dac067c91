import type { RepoAddress } from "./address.js";
import { ApiClient, type ApiOptions } from "./api-client.js";
import { ForgeError, type Pull, type RemoteRepo } from "./forge.js";
import { NO_COMMIT, RestForge } from "./rest-forge.js";

const HEADERS = { accept: "application/vnd.github+json", "x-github-api-version": "2022-11-28" };
// GitHub's secondary limit is 80 a minute.
const WRITES_PER_MINUTE = 60;

/** GitHub's own hosts have their API on another name, and an Enterprise Server under a path. */
export function locateGitHubApi(site: string): string {
  const { host } = new URL(site);
  return host === "github.com" || host.endsWith(".ghe.com") ? `https://api.${host}` : `${site}/api/v3`;
}

export class GitHubForge extends RestForge {
  protected readonly pageSize = { per_page: 100 };
  protected readonly pullPages = "pull";

  constructor(address: RepoAddress, options: ApiOptions) {
    const baseUrl = locateGitHubApi(address.site);
    super(address, new ApiClient({ baseUrl, headers: HEADERS, writesPerMinute: WRITES_PER_MINUTE }, options));
  }

  async inspect(): Promise<RemoteRepo> {
    if (this.address.site !== new URL(this.address.site).origin)
      throw new ForgeError("its URL goes on after OWNER/REPO; leave the rest out");
    const { value: account, headers } = await this.readAccount();
    // Only a classic token has scopes. Without `repo`, it would be told that a private repository does not exist.
    const scopes = headers.get("x-oauth-scopes")?.split(/,\s*/);
    const lackOfScope = new ForgeError("the token lacks the scope repo");
    if (scopes && !scopes.includes("repo") && !scopes.includes("public_repo")) throw lackOfScope;
    const standing = await this.readStanding(account);
    if (scopes && !scopes.includes("repo") && standing.isPrivate) throw lackOfScope;
    if (!standing.canPush) throw new ForgeError(`${account} has no write access to it, which setting a status takes`);
    await this.requireAllowed(
      this.setStatus(NO_COMMIT, { context: "muster", state: "pending", description: "", url: this.address.url }),
      'the token lacks the permission "Commit statuses: read and write"',
    );
    await this.requireAllowed(
      this.write("post", "/repos/{owner}/{repo}/pulls", {}, { head: "", base: "" }, () => {}),
      'the token lacks the permission "Pull requests: read and write"',
    );
    return standing;
  }

  async findMergedPull(commit: string): Promise<Pull | undefined> {
    const pulls = await this.list(
      "/repos/{owner}/{repo}/commits/{commit_sha}/pulls",
      { commit_sha: commit },
      {},
      (json) => (json.merged_at && json.merge_commit_sha === commit ? this.readPull(json) : undefined),
    );
    return pulls.find((pull) => pull !== undefined);
  }
}
