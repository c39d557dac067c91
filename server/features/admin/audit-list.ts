import { create } from "@bufbuild/protobuf";
import { AuditEntrySchema, type ListAuditEntriesRequest } from "../../../proto/gen/muster/v1/audit_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { listWholePools, requireAccess } from "../../base/access/rights.js";
import { type AuditEntryRow, selectAuditEntries } from "../../base/audit/store.js";
import type { Queries } from "../../platform/db/database.js";
import { cutPage, DEFAULT_PAGE_SIZE } from "../../platform/db/pages.js";
import { toTimestamp } from "../../platform/db/timestamps.js";

/** The pool in the filter need not exist, because audit entries outlive their pool. */
export async function listAuditEntries(db: Queries, user: User, request: ListAuditEntriesRequest) {
  const { pool, search, person, pageToken } = request;
  if (pool) requireAccess(user, { pool });
  const size = request.pageSize || DEFAULT_PAGE_SIZE;
  const before = Number(pageToken || Number.MAX_SAFE_INTEGER);
  const rows = await selectAuditEntries(db, { within: listWholePools(user), pool, search, person, before }, size + 1);
  const { items, nextPageToken } = cutPage(rows, size, ({ sequence }) => sequence);
  return { entries: items.map(describeEntry), nextPageToken };
}

function describeEntry({ sequence, time, pools, ...row }: AuditEntryRow) {
  const pool = pools?.length === 1 ? pools[0] : "";
  return create(AuditEntrySchema, { ...row, pool, sequence: BigInt(sequence), time: toTimestamp(time) });
}
