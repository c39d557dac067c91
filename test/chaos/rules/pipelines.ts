// These rules work out what should have happened from the plan and the jobs' states, without the server's own logic.
import { isFailure, isFinal } from "../../../model/states.js";
import type { Evidence, PipelineEvidence, PipelineJob } from "../evidence.js";
import { type PlannedStep, STEPS } from "../pipeline-plan.js";

export const PIPELINE_RULES = [
  createRule(3, "pipelines can be run and retried", ({ clientError }) => (clientError ? [clientError] : [])),
  createRule(1, "jobs run by their when and approval, with every artifact", function* (pipeline) {
    for (const job of pipeline.jobs) {
      const step = getStep(job.name);
      const decision = pipeline.decisions[job.id];
      const isCalledFor = shouldRun(pipeline, step, job.run);
      if (job.state === "canceled" && isCalledFor && decision?.approved !== false) yield `${job.id} should have run`;
      for (const { at, got } of job.starts) {
        if (!isCalledFor) yield `${job.id} ran, although its needs did not call for it`;
        if (step.approve && !(decision?.approved && decision.sentAt <= at)) yield `${job.id} ran without approval`;
        for (const needed of step.needs.flatMap((name) => listLatest(pipeline, name, job.run))) {
          if (needed.state !== "lost" && (needed.endedAt ?? 0) > at) yield `${job.id} began before ${needed.id} ended`;
          const hasSaved = needed.state === "succeeded" || needed.state === "failed";
          if (hasSaved && !got.includes(needed.id)) yield `${job.id} did not get the artifact of ${needed.id}`;
        }
      }
    }
  }),
  createRule(2, "a retry runs what did not succeed, once, and nothing else", function* ({ jobs, runs }) {
    for (const job of jobs) {
      const [next, ...later] = jobs.filter(({ slot, run }) => slot === job.slot && run > job.run);
      if (job.starts.length > 1) yield `${job.id} started ${job.starts.length} times`;
      const { when, needs } = getStep(job.name);
      const newer = jobs.filter(({ name, run }) => needs.includes(name) && run > job.run);
      const followsRetry = when !== undefined && newer.some(({ run }) => run === next?.run);
      if (job.state === "succeeded" && next && !followsRetry)
        yield `${job.id} had succeeded, and ran again as ${next.id}`;
      if (when === "always" && newer.some(({ run }) => !next || run < next.run))
        yield `${job.id} still reports on a result that a retry has replaced`;
      const isOwed = job.state !== "succeeded" && !job.skipped && job.run < runs.length - 1;
      if (isOwed && next?.run !== job.run + 1) yield `${job.id} was ${job.state}, and the retry left it out`;
      if (later.some(({ run }) => run === next.run)) yield `${job.id} was retried twice at once`;
      if (job.retriedAs !== (next?.id ?? "") || (next && next.retryOf !== job.id))
        yield `${job.id} and its retry are not linked to each other`;
    }
  }),
  createRule(4, "a pipeline's result is true and final", function* (pipeline) {
    for (const [run, { id, toldState, finalState, exitCode }] of pipeline.runs.entries()) {
      const jobs = STEPS.flatMap(({ name }) => listLatest(pipeline, name, run));
      const hasFailed = jobs.some(({ name, state }) => isFailure(state) && !getStep(name).allowFailure);
      const wasRejected = jobs.some((job) => pipeline.decisions[job.id]?.approved === false);
      const truth = hasFailed ? "failed" : wasRejected ? "canceled" : "succeeded";
      if (jobs.some(({ state }) => !isFinal(state))) yield `${id} ended before its jobs`;
      if (toldState !== truth || (exitCode === 0) !== (truth === "succeeded"))
        yield `${id} was ${toldState} (exit ${exitCode}), and its jobs make it ${truth}`;
      if (finalState !== toldState) yield `${id} was ${toldState}, and then ${finalState}`;
    }
  }),
];

function createRule(promise: number, name: string, check: (pipeline: PipelineEvidence) => Iterable<string>) {
  const breaches = ({ pipelines = [] }: Evidence) =>
    pipelines.flatMap((pipeline) => [...check(pipeline)].map((detail) => `in ${pipeline.name}: ${detail}`));
  return { promise, name, breaches };
}

function getStep(name: string) {
  return STEPS.find((step) => step.name === name) as PlannedStep;
}

/** The latest run of a job, or of each member of a batch, as of one run of the pipeline. */
function listLatest({ jobs }: PipelineEvidence, name: string, run: number): PipelineJob[] {
  const soFar = jobs.filter((job) => job.name === name && job.run <= run);
  return [...new Map(soFar.map((job) => [job.slot, job])).values()];
}

function shouldRun(pipeline: PipelineEvidence, { needs, when = "success" }: PlannedStep, run: number): boolean {
  if (when === "always") return true;
  if (when === "failure") return needs.some((name) => followsFailure(pipeline, name, run));
  return needs.every((name) =>
    listLatest(pipeline, name, run).every(
      ({ state }) => state === "succeeded" || (isFailure(state) && getStep(name).allowFailure),
    ),
  );
}

/** Whether the step went wrong, or was canceled because one before it did. */
function followsFailure(pipeline: PipelineEvidence, name: string, run: number): boolean {
  const { allowFailure, needs } = getStep(name);
  return listLatest(pipeline, name, run).some(({ state }) =>
    state === "canceled"
      ? needs.some((need) => followsFailure(pipeline, need, run))
      : isFailure(state) && !allowFailure,
  );
}
