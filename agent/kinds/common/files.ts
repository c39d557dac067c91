import { lstat, readdir, realpath } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import { receive } from "../../../client/files/artifacts.js";
import { type ChannelOptions, TransferChannel } from "../../../client/files/channel.js";
import { Globs } from "../../../client/files/globs.js";
import { resolveArtifactLink } from "../../../client/files/links.js";
import { INPUT_REMEDY } from "../../../client/files/origins.js";
import { pack } from "../../../client/files/pack.js";
import { type RawPath, toRawPath } from "../../../client/files/paths.js";
import { withTempFile } from "../../../client/files/temp-file.js";
import { upload } from "../../../client/files/transfer.js";
import { Unpacker } from "../../../client/files/unpack.js";
import { walk } from "../../../client/files/walk.js";
import { getErrorMessage } from "../../../model/errors.js";
import { isWithin } from "../../../model/paths.js";
import { normalizeFolder, splitSubfolder } from "../../../model/subfolders.js";
import { quoted } from "../../../model/text.js";
import { removeTree } from "../../system/remove-tree.js";
import type { JobContext } from "./kind.js";
import { MembersDifferError, receiveNeeds } from "./needs.js";
import { receiveEarlierArtifacts } from "./resume.js";

const WARNINGS_SHOWN = 10;
// A single broken connection does not deserve a warning.
const RETRIES_BEFORE_WARNING = 4;

/** Unpacks the job's inputs in its folder, and then the artifacts of the jobs that it needs. It is safe to repeat. */
export async function fetchInputs(context: JobContext): Promise<void> {
  const { spec } = context;
  if (spec.inputs.length > 0 || spec.needs.length > 0 || spec.resume) await fetchWithNeeds(context, spec.needs);
}

/**
 * Shards often each save a report at one path, and a job that only waits for them must still run. So such a batch's
 * members get a folder each, and the unpacking starts again.
 */
async function fetchWithNeeds(context: JobContext, needs: string[]): Promise<void> {
  try {
    await unpackAll(context, needs);
  } catch (error) {
    if (!(error instanceof MembersDifferError) || !needs.includes(error.batchId)) throw error;
    const { batchId: id, message } = error;
    const remedy = "to name the folder, use --needs ID:DIR, or NAME:DIR in a job file";
    context.say(`${message}, so each member's artifacts are in ${id}/INDEX; ${remedy}`);
    for (const name of await readdir(context.folder)) {
      const path = join(context.folder, name);
      if (!isWithin(context.temp, path)) await removeTree(path);
    }
    await fetchWithNeeds(
      context,
      needs.map((need) => (need === id ? `${id}:${id}` : need)),
    );
  }
}

async function unpackAll(context: JobContext, needs: string[]): Promise<void> {
  const { spec, folder, signal } = context;
  const channel = openChannel(context);
  const unpacker = new Unpacker(folder, { signal });
  for (const [index, input] of spec.inputs.entries()) {
    const { source: digest, folder: under } = splitSubfolder(input);
    const name = `input ${index + 1}`;
    const origin = { name, remedy: INPUT_REMEDY, supersedes: () => false };
    const read = (offset: bigint) => channel.stream((files, options) => files.readInput({ digest, offset }, options));
    await receive(channel, { name, digest, read }, unpacker, { under: normalizeFolder(under), origin }).catch(
      (error) => {
        signal.throwIfAborted();
        throw new Error(`${name}: ${getErrorMessage(error)}`, { cause: error });
      },
    );
  }
  await receiveNeeds(channel, needs, unpacker);
  if (spec.resume) await receiveEarlierArtifacts(context, channel, unpacker);
  await unpacker.finish();
}

/** Uploads the files that the job's globs match, as the attempt's artifacts. It is safe to repeat. */
export async function saveArtifacts(context: JobContext): Promise<{ files: number; warnings: string[] }> {
  const { spec, temp, signal } = context;
  if (spec.artifacts.length === 0) return { files: 0, warnings: [] };
  if (spec.artifacts.every((glob) => glob.startsWith("!")))
    return { files: 0, warnings: ['no artifacts were saved, because every glob starts with !; add one such as "**"'] };
  const root = await resolveArtifactRoot(context);
  if (!root) throw new Error("the job's folder has gone");
  const globs = new Globs(spec.artifacts);
  const warnings: string[] = [];
  let problems = 0;
  // The agent reads from outside the job's isolation. A `workdir` such as the agent's home may hold files that were
  // hidden from the job, and those must not leak as artifacts.
  const hidden = spec.workdir ? (context.findHiddenPaths?.() ?? []).map(toRawPath) : [];
  const entries = walk(root, globs.toWalkFilter(), {
    signal,
    isHidden: (source) => hidden.some((each) => isWithin(source, each)),
    resolveLink: (link, above) => resolveArtifactLink(root, globs, link, above),
    onProblem(problem, kind) {
      if (kind === "folder") throw new Error(`${problem}; make it readable, or leave it out with --artifact '!PATH'`);
      problems++;
      if (problems <= WARNINGS_SHOWN) warnings.push(`left out of the artifacts: ${problem}`);
    },
  });
  const files = await withTempFile(temp, async (file) => {
    const archive = await pack(entries, file, { name: "artifacts", signal });
    if (archive.entries > 0) await upload(openChannel(context), archive, spec.pool, "artifacts");
    return archive.files;
  });
  if (problems > WARNINGS_SHOWN) warnings.push(`left out of the artifacts: ${problems - WARNINGS_SHOWN} more`);
  return {
    files,
    warnings: [...warnings, ...globs.unmatched.map((glob) => `artifact ${quoted(glob)} matched nothing`)],
  };
}

/** A `workdir` may be a link, which is followed. A job's own folder is a link only if the job replaced it, so it is not. */
async function resolveArtifactRoot({ spec, folder }: JobContext): Promise<RawPath | undefined> {
  const stats = await lstat(spec.workdir ? `${folder}/` : folder).catch(() => undefined);
  if (!stats?.isDirectory()) return undefined;
  if (spec.workdir) return realpath(folder, "latin1");
  return join(await realpath(dirname(folder), "latin1"), toRawPath(basename(folder)));
}

function openChannel(context: JobContext): TransferChannel {
  return new TransferChannel(context.transport, buildChannelOptions(context));
}

/** Builds the options for one transfer, which retries for as long as the server is unreachable and warns once. */
export function buildChannelOptions({ jobToken, temp, signal, warn }: JobContext): ChannelOptions {
  let retries = 0;
  const onRetry = (error: unknown) => {
    retries++;
    if (retries === RETRIES_BEFORE_WARNING)
      warn(`a transfer keeps failing, and is tried until it works: ${getErrorMessage(error)}`);
  };
  return { url: "", token: jobToken, retryForMs: Number.POSITIVE_INFINITY, temp, signal, onRetry };
}
