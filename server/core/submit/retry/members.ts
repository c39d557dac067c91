import { getBatchId } from "../../../../model/ids.js";
import { refusal } from "../../../../model/refusal.js";
import type { JobStateName } from "../../../../model/states.js";
import { only, type Queries } from "../../../platform/db/database.js";
import { type JobRow, selectJobs } from "../../state/job-store.js";
import { selectMembers } from "../../state/member-store.js";
import { selectBatchChain } from "../../state/retry-store.js";
import type { Member } from "../../state/submission-store.js";
import { type BatchMembers, MEMBERS_DELETED, MEMBERS_PER_PAGE } from "../members.js";
import type { Rerun } from "./plan.js";

const UNSUCCESSFUL: JobStateName[] = ["failed", "timed_out", "lost", "canceled"];

/**
 * A batch's retry runs each member whose latest run did not succeed, or the one that was named, or for an
 * all-or-nothing batch or one that reports on what is being retried, every one.
 * Each keeps its index, its item and its target agent.
 */
export async function planRetriedMembers(tx: Queries, { old, member, spec, isOutdated }: Rerun): Promise<BatchMembers> {
  const chain = await selectBatchChain(tx, old.id);
  if (chain.some(({ isIntact }) => !isIntact) || chain.at(-1)?.retryOf) throw refusal("not_found", MEMBERS_DELETED);
  const latest = only(chain);
  const all = latest.total + latest.inherited;
  const firstBatchId = chain.at(-1)?.id;
  if (member) {
    const members = (await selectJobs(tx, [member.id])).map(toMember);
    return { total: 1, inherited: all - 1, firstBatchId, targets: [], listPages: () => [members] };
  }

  const batchIds = new Set(chain.map(({ id }) => id));
  const isWhole = spec.batch?.allOrNothing || isOutdated;
  const states = isWhole ? [] : UNSUCCESSFUL;
  async function* listPages() {
    for (const batchId of [...batchIds].reverse()) {
      for (let pastSeq = 0; ; ) {
        const rows = await selectMembers(tx, { batchId, states, order: "asc", pastSeq }, MEMBERS_PER_PAGE);
        if (rows.length === 0) break;
        pastSeq = rows.at(-1)?.seq ?? 0;
        yield rows.filter(({ retriedAs }) => !batchIds.has(getBatchId(retriedAs ?? "") ?? "")).map(toMember);
      }
    }
  }
  const total = isWhole ? all : latest.total - latest.succeeded + (old.leftOut?.ended ?? 0);
  return { total, inherited: all - total, firstBatchId, targets: [], listPages };
}

function toMember(row: JobRow): Member {
  return { ...row, memberIndex: row.memberIndex ?? 0, memberCount: row.memberCount ?? 0, retryOf: row.id };
}
