import { type Command, Option } from "commander";
import { type AuditEntry, AuditEntrySchema } from "../../proto/gen/muster/v1/audit_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { integer, nonEmpty } from "../flags/values.js";
import { formatTimestamp } from "../output/cells.js";
import { type Columns, printList, type ResourceView } from "../output/print.js";
import { note } from "../terminal/failure.js";

interface Options extends OutputOptions {
  search?: string;
  pool?: string;
  user?: string;
  limit: number;
  all?: boolean;
}

const MAX_PAGE_SIZE = 1000;

const COLUMNS: Columns<AuditEntry> = {
  TIME: (entry) => formatTimestamp(entry.time),
  BY: (entry) => entry.actor,
  TOKEN: (entry) => entry.tokenId,
  ACTION: (entry) => entry.action,
  SUBJECT: (entry) => entry.subject,
  POOL: (entry) => entry.pool,
  DETAIL: (entry) => entry.detail,
};

const ENTRY: ResourceView<typeof AuditEntrySchema> = {
  schema: AuditEntrySchema,
  none: "the audit trail has no such entries",
  columns: COLUMNS,
  fields: COLUMNS,
};

export function addAuditCommand(program: Command): void {
  addRemoteCommand(program, "audit", "List who changed what, newest first.")
    .option("--search <text>", "only entries with this in their author, token ID, action, subject or detail", nonEmpty)
    .option("--pool <pool>", "only those of this pool", nonEmpty)
    .option("--user <name>", "only what this person did, with any of their sessions and tokens", nonEmpty)
    .option("--limit <n>", "how many", integer(1, 1_000_000_000), 50)
    .addOption(new Option("--all", "every one").conflicts("limit"))
    .action(listEntries);
}

async function listEntries(options: Options, command: Command): Promise<void> {
  const { search, pool, user: person } = options;
  const limit = options.all ? Number.POSITIVE_INFINITY : options.limit;
  const { audit } = connectFromFlags(command);
  const entries: AuditEntry[] = [];
  let pageToken = "";
  do {
    const pageSize = Math.min(MAX_PAGE_SIZE, limit - entries.length);
    const page = await audit.listAuditEntries({ search, pool, person, pageSize, pageToken });
    entries.push(...page.entries);
    pageToken = page.nextPageToken;
  } while (pageToken && entries.length < limit);
  printList(ENTRY, entries, options);
  if (pageToken && !options.json) note("there are older entries; see them with --limit N or --all");
}
