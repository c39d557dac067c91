import { existsSync, realpathSync, statSync } from "node:fs";
import { basename } from "node:path";
import { getErrorMessage } from "../../model/errors.js";
import { findFolderProblem, joinSubfolder, type SourceWithFolder, splitSubfolder } from "../../model/subfolders.js";
import type { TransferChannel } from "./channel.js";
import { selectNotIgnored } from "./ignores.js";
import { checkOverlaps } from "./overlaps.js";
import { pack } from "./pack.js";
import { describeSystemError, isGit, quotePath, toPathBuffer, toRawPath } from "./paths.js";
import { createQuotaCheck } from "./quota.js";
import { withTempFile } from "./temp-file.js";
import { upload } from "./transfer.js";
import { describeFile, type WalkEntry, walk } from "./walk.js";

export interface WantedInputs {
  /** Defaults as a job's pool does. */
  pool?: string;
  /** Each may end in ":DIR", a subfolder of the job's folder to put it in. */
  paths: string[];
  /** Makes the server store them encrypted from the first byte, as it should a Terraform configuration. */
  sealed?: boolean;
  /** Chooses the entries of each path's archive, in place of the rules for inputs. */
  find?(path: string, signal?: AbortSignal): AsyncIterable<WalkEntry>;
}

interface UploadedArchive {
  pools: string[];
  digest: string;
  size: bigint;
}

// A server keeps an unused input for at least a minute.
const KEEP_ALIVE_MS = 20_000;

/** Lists what is sent of a file or folder. The path itself may be a link, and no ignore file can leave it out. */
export async function* findInputs(path: string, signal?: AbortSignal): AsyncGenerator<WalkEntry> {
  try {
    const source = realpathSync.native(path, "latin1");
    const stats = statSync(toPathBuffer(source));
    if (stats.isFile()) return yield* findFile(describeFile({ path: toRawPath(basename(path)), source, stats }));
    if (!stats.isDirectory()) throw new Error("it is neither a file nor a folder; save it to a file first");
    yield* walk(source, selectNotIgnored(source), {
      signal,
      onProblem(problem, kind) {
        // Git passes over sockets and FIFOs too.
        if (kind !== "special") throw new Error(`${problem}; fix it, or list it in .musterignore`);
      },
    });
  } catch (error) {
    signal?.throwIfAborted();
    const cause =
      describeSystemError(error) === getErrorMessage(error)
        ? getErrorMessage(error)
        : `${describeSystemError(error)}; check the path`;
    throw new Error(`input ${quotePath(toRawPath(path))}: ${cause}`, { cause: error });
  }
}

function* findFile(file: WalkEntry): Generator<WalkEntry> {
  if (isGit(file.path)) throw new Error(".git never travels; give another file");
  createQuotaCheck()(file);
  yield file;
}

/** Reads PATH or PATH:DIR. A file whose own name has a colon is taken whole. */
export function parseInput(text: string): SourceWithFolder {
  const placed = splitSubfolder(text, existsSync);
  const problem = findFolderProblem(placed.folder);
  if (problem) throw new Error(`input ${quotePath(toRawPath(text))}: ${problem}`);
  return placed;
}

/** Refuses the inputs of one job if they differ at some path. */
export async function checkInputs(
  inputs: SourceWithFolder[],
  find: WantedInputs["find"] = findInputs,
  signal?: AbortSignal,
): Promise<void> {
  if (inputs.length < 2) return;
  await checkOverlaps(inputs.map(({ source, folder }) => ({ path: source, folder, entries: find(source, signal) })));
}

/** Packs and uploads each path once, and returns what each job's spec takes as its `inputs`. */
export async function uploadInputs(channel: TransferChannel, given: WantedInputs[]): Promise<string[][]> {
  const { signal, temp } = channel.options;
  const wanted = given.map((job) => {
    const inputs = job.paths.map(parseInput);
    return { ...job, inputs, paths: inputs.map(({ source }) => source) };
  });
  const poolsByPath = new Map<string, Set<string>>();
  for (const { pool, paths } of wanted)
    for (const path of paths) poolsByPath.set(path, (poolsByPath.get(path) ?? new Set<string>()).add(pool ?? ""));
  const sealedPaths = new Set(wanted.flatMap(({ paths, sealed }) => (sealed ? paths : [])));
  const finders = new Map(wanted.flatMap(({ paths, find }) => paths.map((path) => [path, find] as const)));
  const listEntries = (path: string) => (finders.get(path) ?? findInputs)(path, signal);
  // Walking everything first reports a bad link or a limit now, and not after gigabytes have been packed or sent.
  for (const path of poolsByPath.keys()) for await (const _ of listEntries(path));
  const combinations = new Map(wanted.map(({ inputs }) => [JSON.stringify(inputs), inputs]));
  for (const inputs of combinations.values()) await checkInputs(inputs, listEntries, signal);

  const sent = new Map<string, UploadedArchive>();
  const keepAlive = setInterval(() => keepUploadsAlive(channel, sent.values()), KEEP_ALIVE_MS);
  try {
    for (const [name, pools] of poolsByPath) {
      await withTempFile(temp, async (file) => {
        const archive = await pack(listEntries(name), file, { ...channel.options, name });
        sent.set(name, { pools: [], digest: archive.digest, size: BigInt(archive.size) });
        for (const pool of pools) {
          await upload(channel, archive, pool, name, sealedPaths.has(name));
          sent.get(name)?.pools.push(pool);
        }
      });
    }
  } finally {
    clearInterval(keepAlive);
  }
  return wanted.map(({ inputs }) =>
    inputs.map(({ source, folder }) => joinSubfolder({ source: sent.get(source)?.digest ?? "", folder })),
  );
}

/** Keeps the first inputs from being collected while later ones are sent. If that fails, the submission will say so. */
function keepUploadsAlive(channel: TransferChannel, sent: Iterable<UploadedArchive>): void {
  for (const { pools, digest, size } of sent)
    for (const pool of pools)
      channel.call((files, options) => files.startUpload({ upload: { pool, digest }, size }, options)).catch(() => {});
}
