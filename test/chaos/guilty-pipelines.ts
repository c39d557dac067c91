// Made-up evidence of a pipeline that one retry finishes, and changes to it that break each rule about pipelines.
import type { JobStateName } from "../../model/states.js";
import type { Evidence, PipelineEvidence, PipelineJob } from "./evidence.js";
import { job, run } from "./made-up.js";

/** A job's ID is its slot and its run. One that has a time starts then, and ends 1 later. */
function record(slot: string, runIndex: number, state: JobStateName, at?: number, got: string[] = []): PipelineJob {
  const starts = at === undefined ? [] : [{ at, got }];
  const [name] = slot.split(" ");
  const links = { retryOf: "", retriedAs: "" };
  return {
    id: `${slot}/${runIndex}`,
    name,
    slot,
    run: runIndex,
    state,
    skipped: false,
    ...links,
    starts,
    endedAt: at && at + 1,
  };
}

export function resumed(change: (pipeline: PipelineEvidence, find: (id: string) => PipelineJob) => unknown = () => {}) {
  const jobs = [
    record("build 0", 0, "succeeded", 10),
    record("lint 0", 0, "failed", 10),
    record("test 0", 0, "succeeded", 20, ["build 0/0"]),
    record("test 1", 0, "failed", 20, ["build 0/0"]),
    record("report 0", 0, "succeeded", 30, ["test 0/0", "test 1/0"]),
    record("release 0", 0, "canceled"),
    record("alarm 0", 0, "succeeded", 30),
    { ...record("rollback 0", 0, "canceled"), skipped: true },
    record("lint 0", 1, "failed", 40),
    record("test 1", 1, "succeeded", 40, ["build 0/0"]),
    record("report 0", 1, "succeeded", 50, ["test 0/0", "test 1/1"]),
    record("release 0", 1, "succeeded", 60, ["test 0/0", "test 1/1", "lint 0/1"]),
  ];
  const find = (id: string) => jobs.find((each) => each.id === id) as PipelineJob;
  for (const retry of jobs.filter((each) => each.run === 1)) {
    retry.retryOf = `${retry.slot}/0`;
    find(retry.retryOf).retriedAs = retry.id;
  }
  const pipeline: PipelineEvidence = {
    name: "made-up",
    jobs,
    runs: [
      { id: "first", toldState: "failed", finalState: "failed", exitCode: 3 },
      { id: "second", toldState: "succeeded", finalState: "succeeded", exitCode: 0 },
    ],
    decisions: { "release 0/1": { approved: true, sentAt: 50 } },
  };
  change(pipeline, find);
  return run(job(), { pipelines: [pipeline] });
}

export const GUILTY_PIPELINES: Record<string, Record<string, Evidence>> = {
  "pipelines can be run and retried": {
    "a client gave up": resumed((pipeline) => Object.assign(pipeline, { clientError: "refused" })),
  },
  "jobs run by their when and approval, with every artifact": {
    "a release starts before its approval": resumed(({ decisions }) =>
      Object.assign(decisions["release 0/1"], { sentAt: 70 }),
    ),
    "an old member's artifact is missing": resumed((_, find) => find("release 0/1").starts[0].got.shift()),
    "a report starts early": resumed((_, find) => Object.assign(find("report 0/0").starts[0], { at: 20 })),
    "a handler runs with no failure": resumed((_, find) =>
      Object.assign(find("rollback 0/0"), record("rollback 0", 0, "succeeded", 20, ["build 0/0"])),
    ),
    "a handler misses a failure further up": resumed((_, find) =>
      Object.assign(find("alarm 0/0"), { state: "canceled", skipped: true, starts: [] }),
    ),
  },
  "a retry runs what did not succeed, once, and nothing else": {
    "a member that succeeded runs again": resumed((_, find) => Object.assign(find("lint 0/0"), { state: "succeeded" })),
    "a failed job is left out": resumed(({ jobs }, find) => {
      jobs.splice(jobs.indexOf(find("lint 0/1")), 1);
      find("lint 0/0").retriedAs = "";
      find("release 0/1").starts[0].got.push("lint 0/0");
    }),
    "a report stays stale": resumed(({ jobs }, find) => {
      jobs.splice(jobs.indexOf(find("report 0/1")), 1);
      find("report 0/0").retriedAs = "";
    }),
    "an old job does not name its retry": resumed((_, find) => Object.assign(find("test 1/0"), { retriedAs: "" })),
  },
  "a pipeline's result is true and final": {
    "an allowed failure fails it": resumed(({ runs }) =>
      Object.assign(runs[1], { toldState: "failed", finalState: "failed", exitCode: 1 }),
    ),
    "a retry changes the old result": resumed(({ runs }) => Object.assign(runs[0], { finalState: "succeeded" })),
  },
};
