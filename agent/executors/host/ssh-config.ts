// ssh refuses an included configuration file unless it is root's or the user's own. In an ordinary user's namespace root's
// files appear to be nobody's, so git over ssh would fail wherever the system has such a file. Jobs get copies instead.
import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { compileGlob } from "../../../model/glob-matcher.js";
import { findRealPath, ignoreErrors, listNames } from "../../system/files.js";

/** Returns bubblewrap's flags that mount a copy, kept in `copiesFolder`, over each file that `config` includes. */
export function copySshIncludes(config: string, copiesFolder: string): string[] {
  const texts = new Map([[config, readText(config)]]);
  // The map grows while it is walked, which follows includes to any depth.
  for (const text of texts.values())
    for (const path of listIncludes(text ?? "", dirname(config))) if (!texts.has(path)) texts.set(path, readText(path));
  texts.delete(config);
  return [...texts].flatMap(([path, text]) => {
    const copy = text === undefined ? undefined : ignoreErrors(() => writeCopy(copiesFolder, text));
    return copy ? ["--ro-bind", copy, path] : [];
  });
}

function listIncludes(text: string, base: string): string[] {
  const patterns = [...text.matchAll(/^\s*include[ \t=]+(.*)$/gim)].flatMap(
    ([, list = ""]) => list.match(/[^\s"]+/g) ?? [],
  );
  return patterns.flatMap((pattern) => {
    const folder = dirname(resolve(base, pattern));
    const names = listNames(folder).filter(compileGlob(basename(pattern)));
    return names.flatMap((name) => findRealPath(join(folder, name)) ?? []);
  });
}

function writeCopy(copiesFolder: string, text: string): string {
  const copy = join(copiesFolder, createHash("sha256").update(text).digest("hex"));
  if (existsSync(copy)) return copy;
  mkdirSync(copiesFolder, { recursive: true, mode: 0o700 });
  writeFileSync(`${copy}.new`, text, { mode: 0o600 });
  renameSync(`${copy}.new`, copy);
  return copy;
}

function readText(path: string): string | undefined {
  return ignoreErrors(() => readFileSync(path, "utf8"));
}
