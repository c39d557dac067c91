import { lstatSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { toRawPath } from "../../../client/files/paths.js";
import { describeFile, type WalkEntry } from "../../../client/files/walk.js";
import { LIMITS } from "../../../model/limits.js";
import { STDIN } from "../../../model/readers/text.js";
import { readExactText } from "../../specs/text-files.js";

const FOLDER = ".muster-var-files";

/**
 * Passes temporary copies of the files to `use`, as archive entries. Copies are needed because an original may be a
 * pipe, or in an encoding that the engines cannot read.
 */
export async function withVarFiles<T>(files: string[], use: (entries: WalkEntry[]) => Promise<T>): Promise<T> {
  const texts: string[] = [];
  for (const file of files) texts.push(await readExactText(file, LIMITS.stateBytes));
  if (files.length === 0) return use([]);

  const scratch = realpathSync.native(mkdtempSync(join(tmpdir(), "muster-vars-")));
  const remove = () => rmSync(scratch, { recursive: true, force: true });
  // The copies may contain secrets, and a signal would end the process without running `finally`.
  const onSignal = (signal: NodeJS.Signals) => {
    remove();
    process.kill(process.pid, signal);
  };
  process.once("SIGINT", onSignal).once("SIGTERM", onSignal);
  try {
    const entries = texts.map((text, index) => {
      const name = `${index + 1}-${chooseFileName(files[index] ?? STDIN, text)}`;
      const copy = join(scratch, name);
      writeFileSync(copy, text, { mode: 0o600 });
      const entry = describeFile({
        path: toRawPath(`${FOLDER}/${name}`),
        source: toRawPath(copy),
        stats: lstatSync(copy),
      });
      return { ...entry, mtimeMs: 0 };
    });
    return await use(entries);
  } finally {
    process.off("SIGINT", onSignal).off("SIGTERM", onSignal);
    remove();
  }
}

/** The engines tell JSON from HCL by the name alone. */
function chooseFileName(file: string, text: string): string {
  const name = file === STDIN ? "stdin" : basename(file);
  return /^\s*\{/.test(text) && !name.endsWith(".json") ? `${name}.json` : name;
}
