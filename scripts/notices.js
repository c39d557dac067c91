import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const INTRODUCTION = "The files in this folder include code from these packages. The Apache License is at the end.";
const APACHE = "proto/vendor/buf/validate/LICENSE";

/** Writes out the licence of every package that one of the modules belongs to. */
export function writeNotices(file, modules) {
  const folders = new Set(modules.flatMap((path) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  const notices = new Set([...folders].map((folder) => noticeOf(folder, modules)).sort());
  writeFileSync(file, [INTRODUCTION, ...notices, read(APACHE)].join("\n\n-----\n\n"));
}

/** A package with no licence file has the text in its README, or at the top of its modules. */
function noticeOf(folder, modules) {
  const { name, version, license } = JSON.parse(read(join(folder, "package.json")));
  const named = (pattern) => readdirSync(folder).flatMap((file) => (pattern.test(file) ? join(folder, file) : []));
  const texts = named(/^(licen[cs]e|notice|copying)/i).map(read);
  if (texts.length === 0) {
    const own = modules.filter((path) => path.startsWith(`${folder}/`));
    texts.push(
      ...excerpts(named(/^readme/i), /^#+ licen[cs]e[\s\S]*/im),
      ...excerpts(own, /^\/\/ Copyright.*(\n\/\/.*)*/),
    );
  }
  return [`${name} ${version} (${license})`, ...texts].join("\n\n");
}

function excerpts(files, pattern) {
  return new Set(files.flatMap((file) => pattern.exec(read(file))?.[0] ?? []));
}

function read(file) {
  return readFileSync(file, "utf8").trim();
}
