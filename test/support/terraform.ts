import { existsSync, mkdirSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import type { TestContext } from "vitest";
import type { TestAgentOptions } from "./agent.js";
import { needs } from "./fixtures.js";
import type { Lab } from "./lab.js";

export const ENGINES = ["terraform", "tofu"] as const;
export type EngineName = (typeof ENGINES)[number];

/** Where .ci/run installs them. */
const INSTALLED = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "muster-tf");
export const TERRAFORM_1_15 = `${INSTALLED}-1.15/bin/terraform`;
const PROVIDERS = join(INSTALLED, "plugins/registry.terraform.io/hashicorp");
const PROVIDER_NAMES = ["null", "random", "local"];
const REGISTRIES = ["registry.terraform.io", "registry.opentofu.org"];
/** Nothing listens there, so a download that a test did not arrange fails on this machine. */
const NO_MIRROR = "http://127.0.0.1:1";

/** The real program. */
export function enginePath(name: EngineName) {
  const folders = [join(INSTALLED, "bin"), ...(process.env.PATH ?? "").split(":")];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}

export function needsEngines(context: Pick<TestContext, "skip">) {
  for (const name of ENGINES) needs(context, enginePath(name), `${name} on the PATH or in ${INSTALLED}/bin`);
  for (const name of PROVIDER_NAMES) needs(context, existsSync(join(PROVIDERS, name)), `${PROVIDERS}/${name}`);
}

/** The real provider's only version, and its program. */
export function realProvider(name: string) {
  const [version] = readdirSync(join(PROVIDERS, name));
  const [platform] = readdirSync(join(PROVIDERS, name, version));
  const folder = join(PROVIDERS, name, version, platform);
  return { version, platform, program: join(folder, readdirSync(folder)[0]) };
}

/** Both real engines, set up so that they reach no registry, vendor or checkpoint service. Ask `needsEngines` first. */
export class Engines {
  /** The folder with the engines, the mirror and the CLI configuration. */
  readonly dir: string;
  /** A `filesystem_mirror` with the null, random and local providers, which is the only source of providers. */
  readonly mirror: string;
  /** For an agent, or for an engine that the test runs itself. */
  readonly env: Record<string, string>;

  constructor(
    private readonly lab: Lab,
    providers = PROVIDER_NAMES,
  ) {
    this.dir = lab.path(lab.name("engines"));
    this.mirror = join(this.dir, "providers");
    for (const name of ENGINES) link(enginePath(name) as string, join(this.dir, "bin", name));
    for (const name of providers) this.addProvider(name, realProvider(name).version);
    const config = join(this.dir, "cli.tfrc");
    writeFileSync(config, `provider_installation {\n  filesystem_mirror {\n    path = "${this.mirror}"\n  }\n}\n`);
    this.env = {
      PATH: `${join(this.dir, "bin")}:${process.env.PATH}`,
      TF_CLI_CONFIG_FILE: config,
      CHECKPOINT_DISABLE: "1",
      // The engines and providers are Go programs that end within a second, so collecting their garbage is wasted.
      GOGC: "800",
      MUSTER_ENGINE_MIRROR: NO_MIRROR,
    };
  }

  /** Offers the real provider under any version number. */
  addProvider(name: string, version: string) {
    const { platform, program } = realProvider(name);
    for (const registry of REGISTRIES)
      link(dirname(program), join(this.mirror, registry, "hashicorp", name, version, platform));
  }

  /** The options for `server.agent`, with any others added. */
  agent<More extends Partial<TestAgentOptions>>(more: More = {} as More) {
    return {
      ...more,
      flags: ["--pass-env=TF_CLI_CONFIG_FILE", "--pass-env=GOGC", ...(more.flags ?? [])],
      spawn: { ...more.spawn, env: { ...this.env, ...more.spawn?.env } },
    };
  }

  /** A PATH with nothing on it but those engines. */
  pathWith(...names: EngineName[]) {
    const folder = join(this.dir, this.lab.name("bin"));
    for (const name of names) link(enginePath(name) as string, join(folder, name));
    return folder;
  }

  /** A PATH on which the engine is a script that runs these shell lines, and then the real one. */
  wrap(name: EngineName, lines: string) {
    const folder = join(this.dir, this.lab.name("bin"));
    mkdirSync(folder);
    writeFileSync(join(folder, name), `#!/bin/sh\n${lines}\nexec ${enginePath(name)} "$@"\n`, { mode: 0o755 });
    return `${folder}:${this.env.PATH}`;
  }

  /** Runs an engine in a folder, as a user would. */
  run(name: EngineName, folder: string, args: string[], env: Record<string, string> = {}) {
    return this.lab.spawn([join(this.dir, "bin", name), ...args], { cwd: folder, env: { ...this.env, ...env } });
  }
}

function link(target: string, path: string) {
  mkdirSync(dirname(path), { recursive: true });
  symlinkSync(target, path);
}
