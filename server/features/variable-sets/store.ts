import { create } from "@bufbuild/protobuf";
import { redactValues } from "../../../model/spec/redaction.js";
import {
  type VariableSet,
  VariableSetSchema,
  VariableValuesSchema,
} from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import type { Trust } from "../../base/access/trust.js";
import type { Cipher, CipherSource } from "../../base/secrets/cipher.js";
import { SealedMessage } from "../../base/secrets/sealed.js";
import { columns } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, type Row, sql } from "../../platform/db/sql.js";
import { toTimestamp } from "../../platform/db/timestamps.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    variable_sets: { trust: Trust };
  }
}

const SET = columns("variable_sets");
export type SetRow = Row<typeof SET>;

const VALUES = new SealedMessage(VariableValuesSchema, (values) => ({
  ...values,
  variables: redactValues(values.variables),
  env: redactValues(values.env),
}));

export function selectSet(db: Queries, name: string): Promise<SetRow | undefined> {
  return db.first(sql`select ${SET} from variable_sets where name = ${name}`);
}

/** A null `pools` selects the sets of every pool. */
export function selectSets(db: Queries, pools: string[] | null): Promise<SetRow[]> {
  return db.rows(
    sql`select ${SET} from variable_sets where ${allOf(pools && sql`pool = any(${pools})`)} order by name`,
  );
}

export function upsertSet(tx: Queries, cipher: Cipher, set: VariableSet, author: { name: string; trust: Trust }) {
  const contents = VALUES.seal(cipher, set.values ?? create(VariableValuesSchema), formatLabel(set.name));
  return tx.one(sql`
    insert into variable_sets (name, pool, description, patterns, contents, trust, updated_by)
    values (${set.name}, ${set.pool}, ${set.description}, ${set.workspacePatterns}, ${contents}, ${author.trust}, ${author.name})
    on conflict (name) do update
    set description = excluded.description, patterns = excluded.patterns, contents = excluded.contents,
      trust = excluded.trust, revision = variable_sets.revision + 1, updated_by = excluded.updated_by, updated_at = now()
    returning ${SET}`);
}

export function deleteSet(tx: Transaction, name: string): void {
  tx.write(sql`delete from variable_sets where name = ${name}`);
}

/** Without `getCipher`, the set has the names of its variables and no values. */
export async function readSet(row: SetRow, getCipher?: CipherSource): Promise<VariableSet> {
  const { name, contents } = row;
  return create(VariableSetSchema, {
    name,
    pool: row.pool,
    description: row.description,
    workspacePatterns: row.patterns,
    values: getCipher ? await VALUES.open(getCipher, contents, formatLabel(name)) : VALUES.readOutline(contents),
    revision: row.revision,
    updatedBy: row.updatedBy,
    updatedAt: toTimestamp(row.updatedAt),
  });
}

function formatLabel(name: string): string {
  return `variable set ${name}`;
}
