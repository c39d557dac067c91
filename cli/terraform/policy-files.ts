import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import { describeSystemError } from "../../client/files/paths.js";
import { getErrorCode } from "../../model/errors.js";
import { LIMITS } from "../../model/limits.js";
import { POLICY_FILE } from "../../model/policies.js";
import { quoted } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { UsageError } from "../terminal/failure.js";

/** A policy's own tests take no part in a check. */
const TEST_FILE = /_test\.rego$/;

/** Reads a policy's rules and data, by their paths in its folder. It follows links, and skips hidden files. */
export async function readPolicyFiles(root: string): Promise<Record<string, string>> {
  const files: Record<string, string> = {};
  let bytes = 0;
  async function readFolder(folder: string): Promise<void> {
    for (const name of await readdir(join(root, folder))) {
      if (name.startsWith(".")) continue;
      const path = join(folder, name);
      const stats = await stat(join(root, path));
      if (stats.isDirectory()) await readFolder(path);
      // conftest would skip RULES.REGO without a word.
      const sentPath = path.replace(/\.\w+$/, (extension) => extension.toLowerCase());
      if (!stats.isFile() || !POLICY_FILE.test(sentPath) || TEST_FILE.test(sentPath)) continue;
      if (Object.hasOwn(files, sentPath)) throw new UsageError(`two files are named ${quoted(sentPath)}; rename one`);
      bytes += stats.size;
      if (bytes > LIMITS.policyBytes)
        throw new UsageError(`the rules and data in ${quoted(root)} take over ${formatSize(LIMITS.policyBytes)}`);
      files[sentPath] = decode(path, await readFile(join(root, path)));
    }
  }
  await readFolder("").catch((error) => {
    if (getErrorCode(error) === "ENOTDIR") throw new UsageError(`${quoted(root)} is a file; name the policy's folder`);
    throw getErrorCode(error) ? new Error(`cannot read ${quoted(error.path)}: ${describeSystemError(error)}`) : error;
  });
  if (!Object.keys(files).some((path) => path.endsWith(".rego")))
    throw new UsageError(`${quoted(root)} has no .rego file, other than tests`);
  return files;
}

/** A text that a rule compares with must not be changed silently, or the rule would never match. */
function decode(path: string, content: Buffer): string {
  try {
    // To Rego, a comment would run on past a line that ends in a lone CR, and hide the rules after it.
    return new TextDecoder("utf-8", { fatal: true }).decode(content).replace(/\r(?!\n)/g, "\n");
  } catch {
    throw new UsageError(`${quoted(path)} is not in UTF-8; save it so`);
  }
}
