import { quoted } from "../../../../model/text.js";
import type { RepoAddress } from "./address.js";
import { ApiClient, type ApiOptions } from "./api-client.js";
import { ForgeError, isAnswer, type Pull, type RemoteRepo } from "./forge.js";
import { NO_COMMIT, type PullJson, RestForge, unlessMissing } from "./rest-forge.js";

interface TeamJson {
  id: number;
  name: string;
  permission: string;
  units_map: Record<string, string> | null;
}

type Team = Pick<TeamJson, "id" | "name">;

const SCOPES = "it needs read:user, read:organization, write:repository and write:issue";
const NOT_AN_ORGANIZATION = 405;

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
    for (const team of await this.#listWritingTeams()) await this.#requireVisible(team);
    return standing;
  }

  /** Gitea's answer leaves out a team's access to the code, unless that team administers the repository. */
  override async canWrite(username: string): Promise<boolean> {
    if (!username) return false;
    if (await super.canWrite(username)) return true;
    for (const team of await this.#listWritingTeams()) {
      // Otherwise a team that is hidden would look like one that the account is not in.
      await this.#requireVisible(team);
      const path = this.fill("/teams/{id}/members/{username}", { id: team.id, username });
      if (await unlessMissing(this.api.get(path, () => true))) return true;
    }
    return false;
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

  async #listWritingTeams(): Promise<Team[]> {
    const isWriting = ({ permission, units_map }: TeamJson) =>
      !["admin", "owner"].includes(permission) && units_map?.["repo.code"] === "write";
    try {
      return (
        await this.api.get(this.fill("/repos/{owner}/{repo}/teams", {}), (all: TeamJson[]) => all.filter(isWriting))
      ).value;
    } catch (error) {
      if (isAnswer(error, NOT_AN_ORGANIZATION)) return [];
      throw error;
    }
  }

  async #requireVisible({ id, name }: Team): Promise<void> {
    await this.api
      .get(this.fill("/teams/{id}", { id }), () => {})
      .catch((error) => {
        if (!isAnswer(error, 403, 404)) throw error;
        const remedy = "give it the scope read:organization, and put its account in that team or in Owners";
        throw new ForgeError(`the token cannot see who is in team ${quoted(name)}, which may push; ${remedy}`, 403);
      });
  }
}
