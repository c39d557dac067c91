import { execFile } from "node:child_process";
import { realpath, stat } from "node:fs/promises";
import { basename, delimiter, isAbsolute, join } from "node:path";
import { promisify } from "node:util";
import type { EngineName } from "./vendors.js";

const ANSWER_MS = 30_000;

const versions = new Map<string, Promise<string | undefined>>();

/** Each working program of that name, in the PATH's order. */
export async function* findOnPath(name: EngineName, environment: Record<string, string>) {
  for (const folder of new Set((environment.PATH ?? "").split(delimiter).filter(isAbsolute))) {
    const found = join(folder, name);
    const real = await realpath(found).catch(() => undefined);
    // A version manager is one program under many names, and must be called by the right one.
    const path = real && basename(real) === name ? real : found;
    const version = real && (await versionOf(path, environment));
    if (version) yield { path, version };
  }
}

/** A program is asked again only once it has changed, or if it gave no answer. */
async function versionOf(path: string, environment: Record<string, string>): Promise<string | undefined> {
  const { ino, ctimeMs } = await stat(path);
  const key = `${path} ${ino} ${ctimeMs}`;
  const asking = versions.get(key) ?? ask(path, environment);
  versions.set(key, asking);
  const version = await asking;
  if (!version) versions.delete(key);
  return version;
}

async function ask(path: string, environment: Record<string, string>): Promise<string | undefined> {
  const env = { ...environment, CHECKPOINT_DISABLE: "1" };
  const options = { env, cwd: "/", timeout: ANSWER_MS, killSignal: "SIGKILL" } as const;
  const answer = await promisify(execFile)(path, ["version"], options).catch(() => undefined);
  return /^(?:Terraform|OpenTofu) v(\d\S*)/m.exec(answer?.stdout ?? "")?.[1];
}
