// Each replica keeps bare copies of the repositories that it has needed. They are only a cache.
import { readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import type { PlatformContext } from "../../../platform/context.js";
import { selectRepoIds } from "../store/repo-store.js";

export function locateMirror({ settings }: PlatformContext, repoId: string): string {
  if (!settings.mirrorsDir) throw new Error("the server has no folder for its copies of repositories");
  return join(settings.mirrorsDir, `${repoId}.git`);
}

export function removeMirror(folder: string): Promise<void> {
  return rm(folder, { recursive: true, force: true, maxRetries: 3 });
}

/** A repository may have been deleted through another replica, or by a restore. */
export async function removeOrphanedMirrors(context: PlatformContext): Promise<void> {
  const { mirrorsDir } = context.settings;
  const names = mirrorsDir ? await readdir(mirrorsDir).catch(() => []) : [];
  const mirrored = names.flatMap((name) => /^(repo_\w+)\.git$/.exec(name)?.[1] ?? []);
  if (mirrored.length === 0) return;
  const existing = await selectRepoIds(context.db);
  for (const id of mirrored) if (!existing.includes(id)) await removeMirror(locateMirror(context, id));
}
