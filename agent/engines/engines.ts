import { messageOf } from "../../model/errors.js";
import { quoted } from "../../model/text.js";
import { Constraint } from "./constraint.js";
import { install, installedPath, installedVersions } from "./installed.js";
import { findOnPath } from "./on-path.js";
import { listReleases } from "./releases.js";
import type { EngineName, Release } from "./vendors.js";

export interface Program extends Release {
  path: string;
}

export interface Sources {
  /** Its PATH is searched. It must be the agent's to choose and not a job's, since the agent runs what it finds. */
  environment: Record<string, string>;
  tools: { enginesDir: string; engineMirror?: string };
  signal: AbortSignal;
  say(line: string): void;
}

/** One on the PATH, else one that is installed, else a download. With no name, tofu comes before terraform. */
export async function findEngine(name: EngineName | undefined, version: string, sources: Sources): Promise<Program> {
  const constraint = new Constraint(version);
  for (const candidate of name ? [name] : (["tofu", "terraform"] as const)) {
    const present = await findPresent(candidate, constraint, sources);
    if (present) return present;
  }
  return fetchEngine(name ?? "tofu", constraint, sources).catch((error) => {
    sources.signal.throwIfAborted();
    const wanted = [name ?? "tofu", ...(version ? [quoted(version)] : [])].join(" ");
    const remedy = "check the version and --engine-mirror, or put it on the agent's PATH";
    throw new Error(`cannot install ${wanted}: ${messageOf(error)}; ${remedy}`, { cause: error });
  });
}

async function findPresent(name: EngineName, constraint: Constraint, { environment, tools }: Sources) {
  for await (const found of findOnPath(name, environment))
    if (constraint.allows(found.version)) return { name, ...found };
  const version = constraint.newestOf(await installedVersions(tools.enginesDir, name));
  return version ? { name, version, path: installedPath(tools.enginesDir, { name, version }) } : undefined;
}

async function fetchEngine(name: EngineName, constraint: Constraint, sources: Sources): Promise<Program> {
  const { enginesDir, engineMirror } = sources.tools;
  const version = constraint.exact ?? constraint.newestOf(await listReleases(name, engineMirror, sources.signal));
  if (!version) throw new Error("no release has such a version");
  sources.say(`downloading ${name} ${version}`);
  await install(enginesDir, { name, version }, engineMirror, sources.signal);
  return { name, version, path: installedPath(enginesDir, { name, version }) };
}
