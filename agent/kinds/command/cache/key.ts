import { createHash } from "node:crypto";
import { realpath } from "node:fs/promises";
import { Globs } from "../../../../client/files/globs.js";
import { resolveArtifactLink } from "../../../../client/files/links.js";
import { pack } from "../../../../client/files/pack.js";
import { withTempFile } from "../../../../client/files/temp-file.js";
import { type WalkEntry, walk } from "../../../../client/files/walk.js";
import { isCommitHash } from "../../../../model/git/source.js";
import { quoted } from "../../../../model/text.js";
import type { SetupContext } from "../../common/kind.js";

/** Raise this when the archives' format changes. The old entries are then evicted in time. */
const FORMAT = 1;

/**
 * Returns a function that names the entry for each of a job's cached folders. The name covers who may have written the
 * entry, and all that commonly decides what is in it. Members that differ only by their index share their entries.
 */
export async function createEntryNamer(context: SetupContext, scratch: string): Promise<(path: string) => string> {
  const { spec, trust, imageId, item } = context;
  // Whoever opens a pull request or pushes a branch writes its code, whichever token submits it.
  const ref = spec.git && (isCommitHash(spec.git.ref) ? { isHash: true } : spec.git.ref);
  const { revision } = spec;
  const head = revision && [revision.repo, revision.proposed ? revision.pullRequest?.number : revision.branch];
  const writer = [spec.pool, trust, spec.noIsolation, head ?? ref];
  const platform = [process.platform, process.arch, imageId];
  const variables = Object.entries(spec.env).sort(([a], [b]) => (a < b ? -1 : 1));
  const job = [spec.name, spec.git?.url, variables, item];
  const files = await hashKeyFiles(context, scratch);
  return (path) =>
    createHash("sha256")
      .update(JSON.stringify([FORMAT, writer, platform, job, files, path]))
      .digest("hex");
}

/** Throws if a glob matches nothing, since the key would then stay the same whatever changed. */
async function hashKeyFiles({ spec, folder, signal }: SetupContext, scratch: string): Promise<string> {
  if (!spec.cache?.keys.length) return "";
  const globs = new Globs(spec.cache.keys);
  const root = await realpath(folder, "latin1");
  const entries = walk(root, globs.toWalkFilter(), {
    signal,
    resolveLink: (link, above) => resolveArtifactLink(root, globs, link, above),
    onProblem(problem) {
      throw new Error(problem);
    },
  });
  // Packing reads each file without following a link, and gives a digest of the names and contents.
  const { digest } = await withTempFile(scratch, (file) => pack(dropMetadata(entries), file, { name: "key", signal }));
  const [unmatched] = globs.unmatched;
  if (unmatched !== undefined) throw new Error(`its key ${quoted(unmatched)} matches no file`);
  return digest;
}

async function* dropMetadata(entries: AsyncIterable<WalkEntry>): AsyncGenerator<WalkEntry> {
  for await (const entry of entries) yield { ...entry, mode: 0, mtimeMs: 0 };
}
