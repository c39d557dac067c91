import { randomBytes } from "node:crypto";
import { constants } from "node:fs";
import { open, rename, rm } from "node:fs/promises";
import { join } from "node:path";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW } = constants;

/**
 * Atomically writes a file that only the folder's owner can read, and returns its path. The job may have replaced the
 * folder or the file with a link, so neither is followed.
 */
export async function writePrivateFile(folder: string, name: string, content: Uint8Array | string): Promise<string> {
  const opened = await open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  // This path keeps referring to the opened folder, even if a link takes the folder's name meanwhile.
  const pinned = process.platform === "linux" ? `/proc/self/fd/${opened.fd}` : folder;
  const partial = join(pinned, `.${randomBytes(8).toString("hex")}`);
  try {
    const { uid, gid } = await opened.stat();
    const file = await open(partial, "wx", 0o600);
    try {
      if (process.getuid?.() === 0) await file.chown(uid, gid);
      await file.writeFile(content);
    } finally {
      await file.close();
    }
    await rename(partial, join(pinned, name));
    return join(folder, name);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  } finally {
    await opened.close();
  }
}
