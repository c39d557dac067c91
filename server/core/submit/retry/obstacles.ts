// Why a retry could only be canceled as soon as it was stored, and what the user can do instead.
import { decideByNeeds, type Verdict, type WhenName } from "../../../../model/needs.js";
import { refusal } from "../../../../model/refusal.js";
import type { FinalStateName } from "../../../../model/states.js";
import type { Queries } from "../../../platform/db/database.js";
import { describeOutcome, describePartialBatch } from "../../state/need-wording.js";
import { selectFirstCause } from "../../state/retry-store.js";
import type { Latest } from "./latest.js";
import type { RetriedPipeline } from "./pipeline.js";

/** One of a retry's needs, which either runs again too, or stays as its latest run left it, or is gone. */
export interface RetryNeed {
  id: string;
  runsAgain: boolean;
  latest: Latest | undefined;
}

export type Obstacle = { is: "gone"; id: string } | { is: "partial" | "unmet"; need: Latest } | { is: "skipped" };

export function findObstacle(when: WhenName, needs: RetryNeed[]): Obstacle | undefined {
  const staying: Latest[] = [];
  for (const { id, latest } of needs.filter(({ runsAgain }) => !runsAgain)) {
    if (!latest) return { is: "gone", id };
    if (latest.leftOut?.ended) return { is: "partial", need: latest };
    staying.push(latest);
  }
  const verdicts = needs.map(({ runsAgain, latest }) => (runsAgain ? null : getVerdict(latest)));
  const decision = decideByNeeds(when, verdicts);
  if (decision === "wait" || decision === "run") return undefined;
  const need = decision === "skip" ? undefined : staying.find(({ verdict }) => verdict === decision);
  return need ? { is: "unmet", need } : { is: "skipped" };
}

/** A batch has no success to show while members that it inherits still run. */
function getVerdict(latest: Latest | undefined): Verdict | null {
  return !latest || (latest.leftOut && latest.verdict === "success") ? null : latest.verdict;
}

export async function createObstacleError(
  db: Queries,
  id: string,
  obstacle: Obstacle,
  pipeline: RetriedPipeline | undefined,
): Promise<Error> {
  if (obstacle.is === "gone") {
    const problem = `${id} needs ${obstacle.id}, which has been deleted, or is in a pool that this token does not reach`;
    return refusal("not_found", `${problem}; submit them anew`);
  }
  if (obstacle.is === "skipped") {
    const problem = `a retry of ${id} would be skipped, because no failure calls for it`;
    return refusal("wrong_state", `${problem}; to run it regardless, submit it anew without its needs`);
  }
  const { need } = obstacle;
  if (obstacle.is === "partial") return refusal("wrong_state", `${id} needs ${describePartialBatch(need.id)}`);
  const outcome = describeOutcome({ neededId: need.id, neededName: need.name }, need.state as FinalStateName);
  const problem = `a retry of ${id} would be canceled, because it needs ${outcome}`;
  const ownerId = need.batchId ?? need.id;
  if (pipeline && [...pipeline.jobs.values()].some((job) => job.id === ownerId))
    return refusal("wrong_state", `${problem}; retry the pipeline: muster job retry ${pipeline.row.id}`);
  const causeId = await selectFirstCause(db, need.id);
  const which = causeId === need.id ? "that" : "what caused that";
  return refusal("wrong_state", `${problem}; retry ${which} first: muster job retry ${causeId}`);
}
