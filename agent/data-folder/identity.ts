import { createHash } from "node:crypto";
import { closeSync, fsyncSync, openSync, readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import { execaSync } from "execa";
import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { newId } from "../../model/ids.js";
import { newToken } from "../../model/tokens.js";
import { readMachineFingerprint } from "../machine/fingerprint.js";

interface StoredIdentity {
  format: number;
  id: string;
  secret: string;
  counter: number;
  lastSession: number;
  /** The secrets of earlier identities, by ID, which are still needed to report their results. */
  former: Record<string, string>;
}

const FILE = "identity.json";
/** The format version of the whole data folder. Since 2, spools have frames with times, at which 1 would stop reading. */
const FORMAT = 2;

/** The agent's ID and secret. They are stored in the data folder, and a new identity is on disk before it is used. */
export class AgentIdentity {
  /** The boot ID with the folder's device and inode. It changes with a reboot, and differs for a copy of the folder. */
  readonly place: string;
  /** A hash of the machine's fingerprint and the folder's path. It survives a reboot, and differs for a copy. */
  readonly home = createHash("sha256")
    .update(JSON.stringify([readMachineFingerprint(), resolve(".")]))
    .digest("hex");
  #stored: StoredIdentity;

  constructor() {
    const { dev, ino } = statSync(".", { bigint: true });
    this.place = `${readBootId()}:${dev}:${ino}`;
    this.#stored = read() ?? save(createIdentity({}));
  }

  get current(): Readonly<StoredIdentity> {
    return this.#stored;
  }

  findSecret(id: string): string | undefined {
    return id === this.#stored.id ? this.#stored.secret : this.#stored.former[id];
  }

  /** The change applies in memory even if saving throws. The server corrects a stored counter that is behind. */
  update(change: Partial<Pick<StoredIdentity, "counter" | "lastSession">>): void {
    this.#stored = { ...this.#stored, ...change };
    save(this.#stored);
  }

  /** Takes a new identity, and keeps only the secrets that are still needed. */
  replace(neededIds: string[]): void {
    const former = neededIds.flatMap((id) => (this.findSecret(id) ? [[id, this.findSecret(id)]] : []));
    this.#stored = save(createIdentity(Object.fromEntries(former)));
  }
}

function createIdentity(former: StoredIdentity["former"]): StoredIdentity {
  return { format: FORMAT, id: newId("agent"), secret: newToken("agent"), counter: 0, lastSession: 0, former };
}

function read(): StoredIdentity | undefined {
  let stored: StoredIdentity;
  try {
    stored = JSON.parse(readFileSync(FILE, "utf8").trim()) as StoredIdentity;
    if (stored.format <= FORMAT && !(stored.id && stored.secret && stored.former)) throw new SyntaxError();
    if (!Number.isInteger(stored.format)) throw new SyntaxError();
  } catch (error) {
    if (getErrorCode(error) === "ENOENT") return undefined;
    const problem = getErrorCode(error) ? getErrorMessage(error) : "it is damaged";
    throw new Error(`cannot read ${resolve(FILE)}: ${problem}; restore it, or remove it to start as a new agent`);
  }
  if (stored.format > FORMAT)
    throw new Error(`a newer Muster wrote ${resolve(".")}; upgrade, or choose another --data-dir`);
  return { ...stored, format: FORMAT };
}

function save(stored: StoredIdentity): StoredIdentity {
  writeFileSync(`${FILE}.new`, `${JSON.stringify(stored, null, 2)}\n`, { mode: 0o600, flush: true });
  renameSync(`${FILE}.new`, FILE);
  const folder = openSync(".", "r");
  try {
    fsyncSync(folder);
  } finally {
    closeSync(folder);
  }
  return stored;
}

function readBootId(): string {
  if (process.platform === "linux") return readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();
  return execaSync("/usr/sbin/sysctl", ["-n", "kern.bootsessionuuid"]).stdout.trim();
}
