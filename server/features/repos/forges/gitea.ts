import type { RepoAddress } from "./address.js";
import { ApiClient, type ApiOptions } from "./api-client.js";
import { ForgeError, isAnswer, type Pull, type RemoteRepo } from "./forge.js";
import { NO_COMMIT, type PullJson, RestForge, unlessMissing } from "./rest-forge.js";

const SCOPES = "it needs read:user, write:repository and write:issue";

/** Forgejo has the same API. */
export class GiteaForge extends RestForge {
  protected readonly pageSize = { limit: 50 };
  protected readonly pullPages = "pulls";

  constructor(address: RepoAddress, options: ApiOptions) {
    super(
      address,
      new ApiClient({ baseUrl: `${address.site}/api/v1`, headers: { accept: "application/json" } }, options),
    );
  }

  async inspect(): Promise<RemoteRepo> {
    const explain = (scope: string) => `the token lacks the scope ${scope}; ${SCOPES}`;
    const blame = (scope: string) => (error: unknown) => {
      throw isAnswer(error, 403) ? new ForgeError(explain(scope)) : error;
    };
    const { value: account } = await this.readAccount().catch(blame("read:user"));
    const standing = await this.readStanding(account).catch(blame("write:repository"));
    if (!standing.isAdmin)
      throw new ForgeError(`${account} is not an admin of it, and Gitea tells only those who else has write access`);
    // A body of the wrong shape is refused before the commit is looked for, which would put an error in Gitea's log.
    const probe = (path: string) =>
      this.api.write("POST", this.fill(`/repos/{owner}/{repo}/${path}`, {}), [], () => {});
    await this.requireAllowed(probe(`statuses/${NO_COMMIT}`), explain("write:repository"));
    await this.requireAllowed(probe("issues/0/comments"), explain("write:issue"));
    return standing;
  }

  /** Gitea has no list at all for a repository that is empty, or whose pull requests are switched off. */
  override async listOpenPulls(): Promise<Pull[]> {
    return (await unlessMissing(super.listOpenPulls())) ?? [];
  }

  async findMergedPull(commit: string): Promise<Pull | undefined> {
    const path = this.fill("/repos/{owner}/{repo}/commits/{commit}/pull", { commit });
    return (await unlessMissing(this.api.get(path, this.readPull)))?.value;
  }

  /** Whoever may read a repository can push a pull request straight into it, with no branch (the AGit flow). */
  protected override isFork(json: PullJson): boolean {
    return super.isFork(json) || json.head.ref === "" || json.head.ref.startsWith("refs/pull/");
  }
}
