import { createHash, randomUUID } from "node:crypto";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { formatSize } from "../../../model/units.js";
import type {
  FinishUploadRequest,
  StartUploadRequest,
  Upload,
  WriteChunkRequest,
} from "../../../proto/gen/muster/v1/file_service_pb.js";
import type { Queries } from "../../platform/db/database.js";
import { cutIntoParts } from "../../platform/pacing/parts.js";
import type { JobCaller, User } from "../access/callers.js";
import { getDefaultPool, requireExistingPools, requirePartOfPool } from "../pools/access.js";
import { createCallerCipherSource } from "../secrets/cipher.js";
import type { StorageContext } from "../storage/context.js";
import { mayUseDigests } from "./inputs.js";
import { readBlob } from "./read.js";
import { sealChunk } from "./sealed.js";
import { requireSpaceForJob, requireStorageSpace } from "./space.js";
import * as store from "./store.js";
import { type BlobRow, CHUNK_BYTES, type UploadKey } from "./store.js";
import { findArtifacts, insertBlobSender, setArtifactsIfOpen } from "./use-store.js";

type Uploader = User | JobCaller;

const KEEP_MS = { min: 60_000, max: 3_600_000 };

export async function startUpload(context: StorageContext, caller: Uploader, request: StartUploadRequest) {
  const key = await buildUploadKey(context.db, caller, request.upload);
  const size = Number(request.size);
  if (size > LIMITS.archiveBytes) {
    const limit = formatSize(LIMITS.archiveBytes);
    throw refusal("invalid", `the archive has ${size} bytes, and the limit is ${limit}; leave some files out`);
  }
  const { db } = context;
  if (caller.kind === "user") await requireExistingPools(db, [key.pool]);
  if (await isStored(context, caller, key)) return { stored: true };
  if (caller.kind === "user") requireStorageSpace(context, size);
  // An attempt has one archive, so it has no use for two uploads.
  if (caller.kind === "job") await store.discardOtherUploads(db, key);
  let blob = await store.openUpload(db, key, size, computeKeepMs(context));
  if (blob.size !== size) {
    await store.discardIfUnverified(db, blob.id);
    blob = await store.openUpload(db, key, size, computeKeepMs(context));
  }
  return { offset: BigInt(await countReceivedBytes(db, blob)), chunkSize: CHUNK_BYTES };
}

export async function writeChunk(context: StorageContext, caller: Uploader, request: WriteChunkRequest): Promise<void> {
  const blob = await findUpload(context, await buildUploadKey(context.db, caller, request.upload));
  const offset = Number(request.offset);
  const { length } = request.data;
  if (offset % CHUNK_BYTES !== 0 || length === 0 || length !== Math.min(CHUNK_BYTES, blob.size - offset)) {
    throw refusal(
      "invalid",
      `${length} bytes at offset ${offset} are not a chunk of this upload; cut its ${blob.size} bytes every ${CHUNK_BYTES}`,
    );
  }
  if (caller.kind === "user") requireStorageSpace(context, length);
  else await requireSpaceForJob(context, caller);
  const chunk = { blobId: blob.id, number: offset / CHUNK_BYTES, sealed: request.upload?.sealed ?? false };
  const getCipher = createCallerCipherSource(context, caller);
  const data = chunk.sealed ? sealChunk(await getCipher(), chunk, request.data) : request.data;
  await context.storage.writeAndRefer(data, (object) => store.insertChunk(context.db, { ...chunk, object }));
}

/**
 * Reads the chunks back to check the digest, since they may have come through any replica. It reports its progress,
 * which keeps proxies from timing out.
 */
export async function* finishUpload(context: StorageContext, caller: Uploader, request: FinishUploadRequest) {
  const key = await buildUploadKey(context.db, caller, request.upload);
  if (await isStored(context, caller, key)) {
    yield { stored: true };
    return;
  }
  const { db } = context;
  const blob = await findUpload(context, key);
  const received = await countReceivedBytes(db, blob);
  if (received < blob.size)
    throw refusal("wrong_state", `the upload lacks the chunk at offset ${received}; send it first`);
  if (caller.kind === "job" && context.storage.findOutage()) await requireSpaceForJob(context, caller);
  const hash = createHash("sha256");
  let checked = 0;
  for await (const { data } of readBlob(context, createCallerCipherSource(context, caller), blob, 0)) {
    hash.update(data);
    checked += data.length;
    if (checked % (16 * CHUNK_BYTES) !== 0) continue;
    await store.postponeBlobReview(db, key, computeKeepMs(context));
    yield { checked: BigInt(checked) };
  }
  if (hash.digest("hex") !== key.digest) {
    await store.discardIfUnverified(db, blob.id);
    throw refusal("invalid", "what was uploaded does not match its SHA-256 digest, and is discarded; send it again");
  }
  await acceptVerifiedUpload(context, caller, key, blob);
  yield { checked: BigInt(checked), stored: true };
}

/** Stores an archive that arrives as one stream as an encrypted input, and returns its digest. */
export async function storeSealedInput(
  context: StorageContext,
  user: User,
  pool: string,
  content: AsyncIterable<Buffer>,
): Promise<string> {
  const { db, storage } = context;
  const cipher = await createCallerCipherSource(context, user)();
  // The digest and the size are known only at the end, so until then a random uploader tells this upload from others.
  const key = { pool, uploader: `${user.token.id} ${randomUUID()}`, digest: "" };
  const { id } = await store.openUpload(db, key, LIMITS.archiveBytes, computeKeepMs(context));
  try {
    const hash = createHash("sha256");
    let size = 0;
    for await (const data of cutIntoParts(content, CHUNK_BYTES)) {
      if (data.length === 0) continue;
      requireStorageSpace(context, data.length);
      const chunk = { blobId: id, number: size / CHUNK_BYTES, sealed: true };
      await storage.writeAndRefer(sealChunk(cipher, chunk, data), (object) =>
        store.insertChunk(db, { ...chunk, object }),
      );
      await findUpload(context, key);
      hash.update(data);
      size += data.length;
    }
    const blob = { id, size, digest: hash.digest("hex") };
    await store.storeDigestIfOpen(db, blob);
    await acceptVerifiedUpload(context, user, { ...key, digest: blob.digest }, blob);
    return blob.digest;
  } catch (error) {
    await store.discardIfUnverified(db, id);
    throw error;
  }
}

/** A pool keeps one blob for each digest, however many callers have uploaded it. */
function acceptVerifiedUpload(
  context: StorageContext,
  caller: Uploader,
  key: UploadKey,
  upload: BlobRow,
): Promise<void> {
  return context.db.transaction(
    async (tx) => {
      const [earlier] = await store.lockVerifiedBlobs(tx, [key]);
      if (earlier) await store.discardIfUnverified(tx, upload.id);
      const blob = earlier ?? (await store.markVerifiedIfOpen(tx, upload.id));
      if (!blob) throw noSuchUpload();
      if (caller.kind === "user") {
        insertBlobSender(tx, blob.id, caller.token.id);
        await store.postponeBlobReview(tx, { ...key, uploader: "" }, computeKeepMs(context));
        return;
      }
      const isSet = await setArtifactsIfOpen(tx, caller, blob.id);
      if (!isSet) throw refusal("wrong_state", "the attempt has ended, so its artifacts cannot change");
    },
    { lock: `blob ${key.digest}` },
  );
}

/**
 * A job or a planner must upload even what the pool already has, or a digest would be enough to find or take someone
 * else's files.
 */
async function isStored(context: StorageContext, caller: Uploader, key: UploadKey): Promise<boolean> {
  if (caller.kind === "user" && !(await mayUseDigests(context.db, caller, key.pool, [key.digest]))) return false;
  const blob =
    caller.kind === "job"
      ? await findArtifacts(context.db, caller.jobId, caller.attempt)
      : await store.postponeBlobReview(context.db, { ...key, uploader: "" }, computeKeepMs(context));
  return blob?.digest === key.digest;
}

async function buildUploadKey(db: Queries, caller: Uploader, upload: Upload | undefined): Promise<UploadKey> {
  const digest = upload?.digest ?? "";
  if (caller.kind === "job") return { pool: caller.pool, digest, uploader: `${caller.jobId}.${caller.attempt}` };
  const pool = upload?.pool || getDefaultPool(caller);
  await requirePartOfPool(db, caller, pool);
  return { pool, digest, uploader: caller.token.id };
}

async function findUpload(context: StorageContext, key: UploadKey): Promise<BlobRow> {
  const blob = await store.postponeBlobReview(context.db, key, computeKeepMs(context));
  if (!blob) throw noSuchUpload();
  return blob;
}

function noSuchUpload(): Error {
  return refusal("not_found", "this token has no such upload open; start it again");
}

async function countReceivedBytes(db: Queries, { id, size }: BlobRow): Promise<number> {
  return Math.min(size, CHUNK_BYTES * (await store.countLeadingChunks(db, id)));
}

/** How long an idle upload is kept, and how long an input is kept until a submission uses it. */
function computeKeepMs({ settings }: StorageContext): number {
  return Math.min(Math.max(settings.retentionMs, KEEP_MS.min), KEEP_MS.max);
}
