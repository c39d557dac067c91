// Decides what a retry runs: its seeds, whatever was canceled because of them and could now run, and whatever reported
// on them.
import { getBatchId, isBatchId, isPipelineId, newId, toMemberId } from "../../../../model/ids.js";
import { toWhenName } from "../../../../model/needs.js";
import { refusal } from "../../../../model/refusal.js";
import { getPlace } from "../../../../model/spec/kinds.js";
import { isFailure } from "../../../../model/states.js";
import { joinSubfolder, splitSubfolder } from "../../../../model/subfolders.js";
import type { JobSpec } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../../base/access/callers.js";
import { hasRole } from "../../../base/access/rights.js";
import type { Transaction } from "../../../platform/db/database.js";
import type { Context } from "../../state/context.js";
import { getKind } from "../../state/kinds.js";
import type { NodeRow } from "../../state/node-store.js";
import { selectAffectedDependents } from "../../state/retry-store.js";
import { findSpec } from "../../state/specs.js";
import { mayUseFields } from "../check-spec.js";
import { listNeededIds } from "../resolve-needs.js";
import { findLatest, isLive, type Latest } from "./latest.js";
import { createObstacleError, findObstacle, type RetryNeed } from "./obstacles.js";
import type { RetriedPipeline } from "./pipeline.js";
import { findSeeds, type Seed } from "./seeds.js";

/** A job or a batch that runs again. */
export interface Rerun extends Seed {
  /** The ID that the retry will have. */
  id: string;
  /** As it can be submitted. In the finished plan, its needs name the retries and latest runs of the original ones. */
  spec: JobSpec;
  isSeed: boolean;
  isInPipeline: boolean;
  /** Set in the finished plan if its `when` is about a result that this retry replaces. */
  isOutdated?: boolean;
}

export interface RetryPlan {
  /** In the order in which the originals were submitted. */
  reruns: Rerun[];
  /** The reruns that went wrong themselves or were asked for, and do not just follow another. */
  causes: Set<string>;
  pipeline: RetriedPipeline | undefined;
}

export async function planRetry(context: Context, tx: Transaction, user: User, id: string): Promise<RetryPlan> {
  const { seeds, pipeline } = await findSeeds(tx, user, id);
  const candidates = await listCandidates(context, tx, user, seeds, pipeline);
  const neededIds = candidates.flatMap(({ spec }) => listNeededIds(spec.needs));
  const latest = await findLatest(tx, user, [...neededIds, ...neededIds.flatMap((each) => getBatchId(each) ?? [])]);
  const graph = new RerunGraph(candidates, latest);
  graph.dropHopelessDependents();

  const reruns = graph.listReruns();
  for (const seed of reruns.filter(({ isSeed }) => isSeed)) {
    const obstacle = graph.findObstacle(seed);
    // A pipeline's handler of failures may have failed itself. Once nothing calls for it, skipping it is the way on.
    const isHarmless = !obstacle || (obstacle.is === "skipped" && isPipelineId(id));
    if (!isHarmless) throw await createObstacleError(tx, (seed.member ?? seed.old).id, obstacle, pipeline);
  }
  const causes = reruns.filter((rerun) => isFailure(rerun.old.state) || !graph.followsAnother(rerun));
  return {
    reruns: reruns.map((rerun) => ({
      ...rerun,
      spec: { ...rerun.spec, needs: graph.renameNeeds(rerun) },
      isOutdated: followsEveryRun(rerun.spec) && graph.followsAnother(rerun),
    })),
    causes: new Set(causes.map((rerun) => rerun.id)),
    pipeline,
  };
}

/** A report, a clean-up or a handler of failures is about one run of its needs, so each new run calls for it anew. */
export function followsEveryRun({ when }: JobSpec): boolean {
  return toWhenName(when) !== "success";
}

/** A job that is still blocked will wait for the retry, and one that a user has canceled stays so. */
export function mayFollowRetry({ unmet, state }: NodeRow): boolean {
  return unmet !== null || (state !== "blocked" && state !== "canceled");
}

export function maySubmit(context: Context, user: User, spec: JobSpec): boolean {
  return hasRole(user, getKind(context, spec).role, getPlace(spec)) && mayUseFields(user, spec);
}

/** left-behind.ts tells the user of the dependents that this leaves out. */
async function listCandidates(
  context: Context,
  tx: Transaction,
  user: User,
  seeds: Seed[],
  pipeline: RetriedPipeline | undefined,
): Promise<Rerun[]> {
  const seedIds = new Set(seeds.map(({ old }) => old.id));
  const inPipeline = new Set([...(pipeline?.jobs.values() ?? [])].map(({ id }) => id));
  const reached = await findLatest(tx, user, await selectAffectedDependents(tx, [...seedIds]));
  const dependents = [...new Set(reached.values())].filter(
    (job) => mayFollowRetry(job) && !seedIds.has(job.id) && (job.pipelineId === null || inPipeline.has(job.id)),
  );
  const ending = dependents.find((job) => job.unmet !== null && isLive(job));
  if (ending) throw refusal("wrong_state", `${ending.id} is still being canceled; try again in a moment`);

  const candidates = await Promise.all(
    [...seeds, ...dependents.map((old) => ({ old }))].map(async (seed): Promise<Rerun> => {
      const { id } = seed.old;
      const stored = await findSpec(context, tx, id);
      return {
        ...seed,
        id: newId(isBatchId(id) ? "batch" : "job"),
        spec: getKind(context, stored).toRequest(stored),
        isSeed: seedIds.has(id),
        isInPipeline: inPipeline.has(id),
      };
    }),
  );
  return candidates
    .filter(({ isSeed, spec }) => isSeed || (maySubmit(context, user, spec) && !spec.interactive))
    .filter(({ isSeed, old, spec }) => isSeed || old.unmet !== null || followsEveryRun(spec))
    .sort((a, b) => a.old.seq - b.old.seq);
}

/** The reruns of one retry, with the needs among them. */
class RerunGraph {
  /** By the ID of the job or batch that each retries. */
  readonly #reruns: Map<string, Rerun>;

  /** `latest` has the latest run of each job, member and batch that the reruns need, and of each such member's batch. */
  constructor(
    candidates: Rerun[],
    private readonly latest: Map<string, Latest>,
  ) {
    this.#reruns = new Map(candidates.map((rerun) => [rerun.old.id, rerun]));
  }

  listReruns(): Rerun[] {
    return [...this.#reruns.values()];
  }

  /** Drops each dependent that would be canceled again, or of whose needs none runs again after all. */
  dropHopelessDependents(): void {
    const toCheck = this.listReruns().filter(({ isSeed }) => !isSeed);
    const waiters = new Map<Rerun | undefined, Rerun[]>();
    for (const dependent of toCheck) {
      for (const needed of listNeededIds(dependent.spec.needs).map((id) => this.#findRerun(id))) {
        const known = waiters.get(needed) ?? [];
        known.push(dependent);
        waiters.set(needed, known);
      }
    }
    // The list grows while it is read, since whatever needs a dropped one has to be checked again.
    for (const dependent of toCheck) {
      if (!this.#reruns.has(dependent.old.id)) continue;
      if (this.followsAnother(dependent) && !this.findObstacle(dependent)) continue;
      this.#reruns.delete(dependent.old.id);
      for (const waiter of waiters.get(dependent) ?? []) toCheck.push(waiter);
    }
  }

  followsAnother(rerun: Rerun): boolean {
    return this.#listNeeds(rerun).some(({ runsAgain }) => runsAgain);
  }

  findObstacle(rerun: Rerun) {
    return findObstacle(toWhenName(rerun.spec.when), this.#listNeeds(rerun));
  }

  renameNeeds({ spec }: Rerun): string[] {
    return spec.needs.map((need) => {
      const { source, folder } = splitSubfolder(need);
      return joinSubfolder({ source: this.#findNewId(source) ?? this.latest.get(source)?.id ?? source, folder });
    });
  }

  #listNeeds({ spec }: Rerun): RetryNeed[] {
    return listNeededIds(spec.needs).map((id) => ({
      id,
      runsAgain: this.#findNewId(id) !== undefined,
      latest: this.latest.get(id),
    }));
  }

  /** Finds the rerun of a needed job or batch, or of a needed member's batch. */
  #findRerun(neededId: string): Rerun | undefined {
    return this.#reruns.get(this.latest.get(getBatchId(neededId) ?? neededId)?.id ?? "");
  }

  /** Returns the ID of the retry that will stand for a need, if there is to be one. */
  #findNewId(neededId: string): string | undefined {
    const [rerun, needed] = [this.#findRerun(neededId), this.latest.get(neededId)];
    if (!rerun || !needed) return undefined;
    if (needed.memberIndex === null) return rerun.leavesFailures ? undefined : rerun.id;
    const runsAgain = rerun.member
      ? rerun.member.id === needed.id
      : needed.state !== "succeeded" || rerun.spec.batch?.allOrNothing;
    return runsAgain ? toMemberId(rerun.id, needed.memberIndex) : undefined;
  }
}
