// A member can be retried while others of its batch still run. The retry's own result then says nothing of those, so
// whatever needs it also gets a need on each earlier batch that holds one. Such a batch ends as failed, for the member that
// was retried, and the scheduler excuses that failure before it decides on the waiter.
import { isBatchId } from "../../../model/ids.js";
import { as, columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { sql, table } from "../../platform/db/sql.js";
import type { NeedEdge, NeedWithOutcome } from "./need-store.js";
import { listChain, NOT_SUCCEEDED, selectLeftOutMembers } from "./retry-store.js";

/** Returns the edges, with one more for each earlier batch from which a needed one inherits an unsuccessful member. */
export async function addInheritedNeeds(db: Queries, edges: NeedEdge[]): Promise<NeedEdge[]> {
  const partial = await selectLeftOutMembers(db, [...new Set(edges.map(({ neededId }) => neededId).filter(isBatchId))]);
  if (partial.length === 0) return edges;
  const earlier = new Map(partial.map(({ id, batchIds }) => [id, batchIds]));
  const all = edges.flatMap((edge) => [
    edge,
    ...(earlier.get(edge.neededId) ?? []).map((neededId) => ({ ...edge, neededId })),
  ]);
  return [...new Map(all.map((edge) => [`${edge.waiterId} ${edge.neededId}`, edge])).values()];
}

/**
 * Counts a needed batch as a success if each of its unsuccessful members has been retried, and the waiter needs the retry
 * too. Returns the waiters for which it did. Their needs are unsettled again, so the next pass decides on them.
 */
export async function excuseRetriedMembers(tx: Queries, needs: NeedWithOutcome[]): Promise<Set<string>> {
  const unmet = needs.filter(({ neededId, outcome }) => isBatchId(neededId) && outcome && outcome !== "succeeded");
  if (unmet.length === 0) return new Set();
  const retries = sql`(${listChain("batches", sql`n.needed_id`, "retried_as")})[2:]`;
  const rows = await tx.rows(sql`
    update needs n set outcome = 'succeeded', verdict = 'success', settled = false
    from ${table("given", unmet, { waiterId: "text", neededId: "text" })}
    where n.waiter_id = given.waiter_id and n.needed_id = given.needed_id and case
      when exists (select from needs later where later.waiter_id = n.waiter_id and later.needed_id = any(${retries}) offset 0)
      then not exists (
        select from jobs where batch_id = n.needed_id and state = any(${NOT_SUCCEEDED}) and retried_as is null offset 0
      ) end
    returning ${columns("needs n", "waiter_id")}`);
  return new Set(rows.map(({ waiterId }) => waiterId));
}

/** Finds the batches that live pipelines still count, although a retry in the pipeline now stands for all their members. */
export async function selectReplacedBatches(db: Queries, pipelineIds: string[]) {
  if (pipelineIds.length === 0) return [];
  const retried = await db.rows(sql`
    select ${columns("needs n", "waiter_id, needed_id")}, chain.ids[cardinality(chain.ids)] ${as("latest_id", "text")}
    from pipelines p, lateral (
      select waiter_id, needed_id from needs
      where waiter_id = p.id and counted and starts_with(needed_id, 'batch_')
        and (select retried_as from batches where id = needed_id) is not null offset 0
    ) n, lateral (select ${listChain("batches", sql`n.needed_id`, "retried_as")} as ids offset 0) chain
    where p.id = any(${pipelineIds}) and p.ended_at is null
      and exists (select from needs where waiter_id = p.id and needed_id = chain.ids[cardinality(chain.ids)] offset 0)`);
  const latestIds = retried.map(({ latestId }) => latestId);
  const partial = await selectLeftOutMembers(db, latestIds);
  return retried.filter(({ latestId }) => !partial.some(({ id }) => id === latestId));
}
