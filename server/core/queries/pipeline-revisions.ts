import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";
import { readSpecOutline } from "../state/specs.js";

/** A batch's spec holds its items, and a list that is polled must not read megabytes of those. */
const MAX_SPEC_BYTES = 65_536;

/** All the jobs of a pipeline are of one commit, if any is, so the spec of one of them tells which. */
export async function addRevisions(db: Queries, pipelines: Job[]): Promise<Job[]> {
  if (pipelines.length === 0) return [];
  const rows = await db.rows(sql`
    select p.id ${as("pipeline_id", "text")}, ${columns("specs s", "id, spec")}
    from unnest(${pipelines.map(({ id }) => id)}::text[]) p (id), lateral (
      select id, spec from needs join specs on id = needed_id
      where waiter_id = p.id and octet_length(spec) <= ${MAX_SPEC_BYTES} limit 1
    ) s`);
  const revisions = new Map(rows.map((row) => [row.pipelineId, readSpecOutline(row).revision]));
  return pipelines.map((pipeline) => ({ ...pipeline, revision: revisions.get(pipeline.id) }));
}
