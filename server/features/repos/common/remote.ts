import { loadCipher } from "../../../base/secrets/cipher.js";
import type { PlatformContext } from "../../../platform/context.js";
import type { Forge } from "../forges/forge.js";
import { createForge } from "../forges/registry.js";
import { locateMirror } from "../mirror/folders.js";
import { Mirror } from "../mirror/mirror.js";
import type { RepoRow } from "../store/repo-store.js";
import { openCredentials } from "./credentials.js";

/** The two ways to a repository. Nothing else holds its token. */
export interface Remote {
  forge: Forge;
  mirror: Mirror;
}

export async function openRemote(context: PlatformContext, repo: RepoRow, signal: AbortSignal): Promise<Remote> {
  const { token } = openCredentials(await loadCipher(context, context.db), repo);
  return {
    forge: createForge(repo, { token, signal, pausedUntil: repo.pausedUntil }),
    mirror: new Mirror(locateMirror(context, repo.id), { url: repo.url, token, signal }, context.disk),
  };
}
