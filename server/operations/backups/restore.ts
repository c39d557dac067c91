import { getErrorCode, getErrorMessage } from "../../../model/errors.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import type { User } from "../../base/access/callers.js";
import { auditUserOrDatabaseAccess } from "../../base/audit/audit.js";
import { mergeSavedAuditTrail, saveAuditTrail } from "../../base/audit/store.js";
import { resealCertificate, selectCertificate } from "../../base/certificate/self-signed.js";
import { markAllObjectsForDeletion } from "../../base/storage/catalog.js";
import { Storage } from "../../base/storage/storage.js";
import { releaseAllJobs, withholdUnfinishedJobs } from "../../core/state/release-store.js";
import { reconcileRestoredMachines } from "../../features/machines/store.js";
import { skipMissedPushes } from "../../features/repos/store/repo-store.js";
import { markRestoredTriggersSeen } from "../../features/run-triggers/store.js";
import { skipRestoredTicks } from "../../features/schedules/stalls.js";
import { keepNewerStates } from "../../features/terraform/state/restored-states.js";
import { suspendDriftAfterRestore } from "../../features/terraform/store/drift-store.js";
import { holdRestoredWorkspaces, selectApplyLocks } from "../../features/terraform/store/recovery-store.js";
import { setStatesAside } from "../../features/terraform/store/restored-state-store.js";
import { markRestoredPlansStale } from "../../features/terraform/store/staleness-store.js";
import { settleRestoredRuns } from "../../features/triggers/store.js";
import type { Database, Transaction } from "../../platform/db/database.js";
import { migrateTo, SCHEMA_LOCK, SCHEMA_VERSION } from "../../platform/db/migrate.js";
import { recountJobs } from "../activity/store.js";
import { type BackupHeader, damagedBackupError, END_TAG, FORMAT, HEADER_TAG, readLines } from "./format.js";
import { listKeys, type RestoreKeys, readTargetKey, rewrapRestoredKey } from "./keys.js";
import { ObjectRestorer } from "./objects.js";
import { keepRemovals, selectAccess } from "./removals-store.js";
import * as store from "./store.js";

type Lines = AsyncIterableIterator<{ tag: string; json: string }>;

export interface RestoreResult {
  jobs: number;
  /** The workspaces that are held because the backup lacks their latest state. */
  heldWorkspaces: string[];
  /** How many jobs wait for a release or a cancel. */
  awaitingRelease: number;
}

export interface RestoreOptions {
  storage?: Storage;
  user?: User;
  runWaiting?: boolean;
}

interface RestoreSource {
  lines: Lines;
  schema: number;
  objects: ObjectRestorer;
}

const BATCH_BYTES = 2 * 1024 * 1024;

/**
 * Replaces the database's content in one transaction. The rows go into the schema that they came from,
 * and the ordinary migrations then bring them up to date.
 */
export async function restore(
  db: Database,
  file: AsyncIterable<Uint8Array>,
  replace: boolean,
  keys: RestoreKeys = {},
  options: RestoreOptions = {},
): Promise<RestoreResult> {
  const lines = readLines(file);
  const { schema } = await readHeader(lines);
  const objectPool = db.openAnotherPool();
  const objects = new ObjectRestorer(options.storage ?? new Storage(db), objectPool);
  try {
    return await replaceContent(db, { lines, schema, objects }, replace, keys, options);
  } catch (error) {
    await objects.release();
    throw error;
  } finally {
    await objectPool.close();
  }
}

export async function refuseIfInUse(tx: Transaction): Promise<void> {
  if (await store.isInUse(tx))
    throw refusal("wrong_state", "the database has data of its own; restore into an empty one, or ask to replace it");
}

function replaceContent(
  db: Database,
  { lines, schema, objects }: RestoreSource,
  replace: boolean,
  keys: RestoreKeys,
  { user, runWaiting = false }: RestoreOptions,
): Promise<RestoreResult> {
  return db.transaction(async (tx) => {
    await store.lockAllTables(tx);
    if (!replace) await refuseIfInUse(tx);
    const own = await store.selectInstallationRows(tx);
    const revocations = await store.selectRevocations(tx);
    const access = await selectAccess(tx);
    const applyLocks = await selectApplyLocks(tx);
    const targetKey = await readTargetKey(tx);
    await saveAuditTrail(tx);
    await setStatesAside(tx);
    await markAllObjectsForDeletion(tx);
    await store.dropAllTables(tx);
    await migrateTo(tx, schema);
    const counts = await loadRows(tx, lines, objects).catch((error) => {
      // PostgreSQL's error classes 22 and 23 are invalid values and broken constraints.
      throw /^2[23]...$/.test(getErrorCode(error) ?? "") ? damagedBackupError(getErrorMessage(error)) : error;
    });
    await store.advanceSequences(tx, [...counts.keys()]);
    await migrateTo(tx, SCHEMA_VERSION);
    await recountJobs(tx);
    await rewrapRestoredKey(tx, targetKey, keys);
    await store.emptyTable(tx, "installation");
    const restoredCertificate = await selectCertificate(tx);
    for (const [table, rows] of Object.entries(own)) await store.insertRows(tx, table, rows, "skip");
    if (!restoredCertificate) await resealCertificate(tx, targetKey.row, listKeys(keys));
    await store.applyRevocations(tx, revocations);
    await keepRemovals(tx, access);
    await reconcileRestoredMachines(tx);
    const heldWorkspaces = await keepNewerStates(tx, targetKey.row, listKeys(keys));
    await holdRestoredWorkspaces(tx, applyLocks);
    markRestoredPlansStale(tx);
    markRestoredTriggersSeen(tx);
    settleRestoredRuns(tx);
    suspendDriftAfterRestore(tx);
    const awaitingRelease = runWaiting ? 0 : await withholdUnfinishedJobs(tx);
    if (runWaiting) releaseAllJobs(tx);
    else {
      await skipRestoredTicks(tx);
      skipMissedPushes(tx);
    }
    await mergeSavedAuditTrail(tx);
    const jobs = counts.get("jobs") ?? 0;
    await auditUserOrDatabaseAccess(tx, user, {
      action: "backup.restore",
      subject: "database",
      detail: counted(jobs, "job"),
    });
    return { jobs, heldWorkspaces, awaitingRelease };
  }, SCHEMA_LOCK);
}

async function readHeader(lines: Lines): Promise<BackupHeader> {
  const { value: first } = await lines.next();
  const { format, schema } = (first?.tag === HEADER_TAG ? parseHeader(first.json) : undefined) ?? {};
  if (!Number.isInteger(format) || !Number.isInteger(schema) || !format || !schema || schema < 1)
    throw damagedBackupError("it has no header");
  if (format > FORMAT || schema > SCHEMA_VERSION)
    throw refusal("invalid", "a newer Muster made this backup; upgrade first");
  return { format, schema };
}

function parseHeader(json: string): Partial<BackupHeader> | undefined {
  try {
    return JSON.parse(json) as Partial<BackupHeader>;
  } catch {
    return undefined;
  }
}

/** Returns how many rows each table got. */
async function loadRows(tx: Transaction, lines: Lines, objects: ObjectRestorer): Promise<Map<string, number>> {
  const counts = new Map<string, number>();
  let batch = { table: "", rows: [] as string[], bytes: 0 };
  let expectedRows: number | undefined;
  // The loop reads past the last line, because gzip's checksum is verified only at the end of the file.
  for await (const { tag, json } of lines) {
    if (expectedRows !== undefined) throw damagedBackupError("it goes on after its end");
    if (tag !== batch.table || batch.bytes > BATCH_BYTES) {
      const rows = await objects.extract(batch.table, batch.rows);
      if (rows.length > 0) await store.insertRows(tx, batch.table, rows, "fail");
      batch = { table: tag, rows: [], bytes: 0 };
    }
    if (tag === END_TAG) {
      expectedRows = Number(json);
      continue;
    }
    if (!counts.has(tag)) await prepareTable(tx, tag);
    counts.set(tag, (counts.get(tag) ?? 0) + 1);
    batch.rows.push(json);
    batch.bytes += json.length;
  }
  if (expectedRows !== [...counts.values()].reduce((sum, count) => sum + count, 0))
    throw damagedBackupError("rows are missing");
  return counts;
}

async function prepareTable(tx: Transaction, table: string): Promise<void> {
  if (!store.isBackupTable(table)) throw damagedBackupError(`it has a table ${quoted(table)}`);
  await store.emptyTable(tx, table);
}
