import type { ForgeName } from "../../../../model/repos.js";
import { parseRepoUrl, type RepoAddress } from "./address.js";
import type { ApiOptions } from "./api-client.js";
import type { Forge } from "./forge.js";
import { GiteaForge } from "./gitea.js";
import { GitHubForge } from "./github.js";

const FORGES: Record<ForgeName, new (address: RepoAddress, options: ApiOptions) => Forge> = {
  github: GitHubForge,
  gitea: GiteaForge,
};

export function createForge({ forge, url }: { forge: ForgeName; url: string }, options: ApiOptions): Forge {
  return new FORGES[forge](parseRepoUrl(url), options);
}
