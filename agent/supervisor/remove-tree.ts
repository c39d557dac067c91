import { chmod, lstat, readdir, rm, rmdir } from "node:fs/promises";

/** Removes whatever a job left at the path, read-only folders too. It follows no link. */
export async function removeTree(path: string): Promise<void> {
  const remove = () => rm(path, { recursive: true, force: true });
  // Most are empty folders.
  await rmdir(path)
    .catch(remove)
    .catch(async () => {
      await unlock(Buffer.from(path));
      await remove();
    });
}

/** Paths are bytes, since a name need not be UTF-8. */
async function unlock(path: Buffer): Promise<void> {
  if (!(await lstat(path).catch(() => undefined))?.isDirectory()) return;
  await chmod(path, 0o700);
  for (const name of await readdir(path, "buffer")) await unlock(Buffer.concat([path, Buffer.from("/"), name]));
}
