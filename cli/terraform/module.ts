import { readFileSync } from "node:fs";
import { basename, relative } from "node:path";
import { UsageError } from "../failure.js";
import { type Block, readHcl, readHclJson } from "./hcl.js";

export interface Backend {
  /** `cloud` for a cloud block. */
  type: string;
  settings: Block["attributes"];
  file: string;
}

export interface ModuleCall {
  name: string;
  /** Undefined if it is computed, as OpenTofu allows. */
  source: string | undefined;
  file: string;
}

export interface Module {
  backend?: Backend;
  calls: ModuleCall[];
}

export type Dialect = "terraform" | "tofu";

const CONFIGURATION = /^([^.].*)\.(tf|tofu)(\.json)?$/s;
const OVERRIDE = /(^|_)override\.(tf|tofu)(\.json)?$/;

export function isConfiguration(name: string): boolean {
  return CONFIGURATION.test(name);
}

/** What one engine makes of the files of a folder. */
export function readModule(paths: string[], dialect: Dialect): Module {
  let backend: Backend | undefined;
  const calls = new Map<string, ModuleCall>();
  for (const path of inReadingOrder(paths, dialect)) {
    const file = relative(".", path);
    for (const { type, labels, attributes, blocks } of blocksOf(file)) {
      const [name = ""] = labels;
      if (type === "module" && attributes.has("source"))
        calls.set(name, { name, source: attributes.get("source"), file });
      for (const inner of type === "terraform" ? blocks : []) {
        if (inner.type === "backend" || inner.type === "cloud")
          backend = { type: inner.labels[0] ?? inner.type, settings: inner.attributes, file };
      }
    }
  }
  return { backend, calls: [...calls.values()] };
}

/** Override files come last. For OpenTofu, a .tofu file hides the .tf file of the same name. */
function inReadingOrder(paths: string[], dialect: Dialect): string[] {
  const isHidden = (path: string) =>
    dialect === "terraform"
      ? /\.tofu(\.json)?$/.test(path)
      : /\.tf(\.json)?$/.test(path) && paths.includes(path.replace(/\.tf(\.json)?$/, ".tofu$1"));
  const rank = (path: string) => Number(OVERRIDE.test(basename(path)));
  return paths
    .filter((path) => isConfiguration(basename(path)) && !isHidden(path))
    .sort()
    .sort((a, b) => rank(a) - rank(b));
}

function blocksOf(file: string): Block[] {
  const text = readFileSync(file, "utf8").replace(/^\ufeff/, "");
  if (text.includes("\0")) throw new UsageError(`${file} is not UTF-8 text, which the engines need; save it as that`);
  if (!file.endsWith(".json")) return readHcl(text);
  try {
    return readHclJson(text);
  } catch {
    throw new UsageError(`${file} is not valid JSON; fix it, or list it in .terraformignore`);
  }
}
