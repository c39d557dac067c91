import { fromBinary, toBinary } from "@bufbuild/protobuf";
import { type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { holdInputs } from "../blobs/inputs.js";
import type { Queries, Transaction } from "../db/database.js";
import { sql, table } from "../db/sql.js";
import { noSuchJob } from "./find.js";

export interface OwnedSpec {
  /** That of the job, batch or whatever else the spec belongs to. */
  id: string;
  spec: JobSpec;
}

/** Every spec is stored through here. */
export async function storeSpecs(tx: Transaction, specs: OwnedSpec[]): Promise<void> {
  const rows = specs.map(({ id, spec }) => ({ id, spec: toBinary(JobSpecSchema, spec) }));
  tx.write(sql`insert into specs (id, spec) select id, spec from ${table("s", rows, { id: "text", spec: "bytea" })}`);
  await holdInputs(tx, specs);
}

export async function findSpec(db: Queries, id: string): Promise<JobSpec> {
  const [row] = await db.rows<{ spec: Buffer }>(sql`select spec from specs where id = ${id}`);
  if (!row) throw noSuchJob(id);
  return fromBinary(JobSpecSchema, row.spec);
}
