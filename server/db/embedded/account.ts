import { chmodSync, chownSync, lstatSync, mkdirSync, realpathSync, statSync } from "node:fs";
import { dirname } from "node:path";

const NOBODY = 65534;

/** Who PostgreSQL runs as, in the form of spawn options. It refuses to be root. */
export const ACCOUNT: { uid?: number; gid?: number } = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : {};

/** Makes a folder that only PostgreSQL's account can enter. */
export function makePrivateFolder(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const stats = lstatSync(path);
  // A socket folder may be in /tmp, where someone else could have got there first.
  if (!stats.isDirectory() || ![process.getuid?.(), ACCOUNT.uid].includes(stats.uid)) {
    throw new Error(`${path} is not a folder of this user's; remove it, or choose another --data-dir`);
  }
  chmodSync(path, 0o700);
  if (ACCOUNT.uid) chownSync(path, NOBODY, NOBODY);
}

/** Lets PostgreSQL's account pass through the data folder. The folders above it are not Muster's to change. */
export function openPathTo(dataDir: string): void {
  if (!ACCOUNT.uid) return;
  for (let folder = dirname(realpathSync(dataDir)); folder !== "/"; folder = dirname(folder)) {
    const { mode, uid, gid } = statSync(folder);
    if (mode & (uid === NOBODY ? 0o100 : gid === NOBODY ? 0o010 : 0o001)) continue;
    throw new Error(
      `PostgreSQL cannot run as root, and user ${NOBODY} cannot reach ${dataDir} through ${folder}; ` +
        "choose a --data-dir such as /var/lib/muster/server",
    );
  }
  chmodSync(dataDir, statSync(dataDir).mode | 0o011);
}
