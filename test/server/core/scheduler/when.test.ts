import { expect, it } from "vitest";
import { When } from "../../../../client/index.js";
import { combineExitCodes } from "../../../../model/batches.js";
import { toMemberId } from "../../../../model/ids.js";
import { newPipelineRig } from "../../../support/pipelines.js";

const GRAPH = {
  build: {},
  test: { needs: ["build"], batch: { count: 2 } },
  ship: { needs: ["test"] },
  report: { needs: ["test"], when: When.ALWAYS },
  alarm: { needs: ["ship"], when: When.FAILURE, batch: { count: 1 } },
  page: { needs: ["alarm"] },
};

it("runs each job by how its needs ended, and sees a failure through the jobs that it canceled", async () => {
  const rig = await newPipelineRig();
  const good = await rig.submitGraph(GRAPH);
  expect(await rig.drain()).toEqual(["build", "report", "ship", "test 0", "test 1"]);
  expect(await rig.listStates(good.id)).toMatchObject({ alarm: "skipped", page: "skipped" });
  expect(await rig.job(good.id)).toMatchObject({ is: "succeeded", exitCode: 0, reason: "5 succeeded, 2 skipped" });
  expect((await rig.job(good.page)).reason).toBe(
    `skipped, because it needs batch "alarm" (${good.alarm}), which was skipped`,
  );
  expect(combineExitCodes(await rig.admin.listPipelineJobs(good.id))).toBe(0);

  const bad = await rig.submitGraph(GRAPH);
  expect(await rig.drain({ build: 7 })).toEqual(["alarm 0", "build", "page", "report"]);
  expect(await rig.job(bad.id)).toMatchObject({
    is: "failed",
    exitCode: 7,
    reason: "3 succeeded, 1 failed, 3 canceled",
  });

  // A cancel is no failure, and one of a single job leaves what always runs.
  const stopped = await rig.submitGraph(GRAPH);
  await rig.admin.jobs.cancelJobs({ ids: [stopped.build] });
  expect(await rig.drain()).toEqual(["report"]);
  expect(await rig.job(stopped.id)).toMatchObject({ is: "canceled", exitCode: 130 });

  const { previews } = await rig.admin.jobs.previewJobs({
    jobs: rig.toSpecs({
      a: { needs: [bad.build], when: When.FAILURE },
      b: { needs: [good.build], when: When.FAILURE },
    }),
  });
  expect(previews.map(({ obstacle }) => obstacle)).toEqual(["", expect.stringContaining("only after a failure")]);
  await expect(rig.submit({ when: When.ALWAYS })).rejects.toThrow("add --needs");
});

it("waits for every need before it runs what always runs, or passes on a skip", async () => {
  const rig = await newPipelineRig();
  await rig.submitGraph({
    quick: {},
    slow: {},
    cleanup: { needs: ["quick", "slow"], when: When.ALWAYS },
    unneeded: { needs: ["quick"], when: When.FAILURE },
    join: { needs: ["unneeded", "slow"] },
    alarm: { needs: ["join"], when: When.FAILURE },
  });
  await rig.end("quick");
  expect(await rig.start()).toEqual(["slow"]);
  expect(await rig.drain({ slow: 1 })).toEqual(["alarm", "cleanup", "slow"]);
});

it("takes an allowed failure for a success, but not a cancel", async () => {
  const rig = await newPipelineRig();
  const graph = {
    lint: { allowFailure: true },
    canary: { allowFailure: true, batch: { count: 2, maxParallel: 1 } },
    ship: { needs: ["lint", "canary"] },
    alarm: { needs: ["lint"], when: When.FAILURE },
  };
  const first = await rig.submitGraph(graph);
  expect(await rig.drain({ lint: 2, "canary 0": 1 })).toEqual(["canary 0", "canary 1", "lint", "ship"]);
  expect(await rig.job(first.lint)).toMatchObject({ is: "failed", exitCode: 2, failureAllowed: true });
  expect(await rig.job(first.id)).toMatchObject({
    is: "succeeded",
    exitCode: 0,
    reason: "2 succeeded, 2 failed, 1 skipped (2 failures allowed)",
  });
  expect(combineExitCodes(await rig.admin.listPipelineJobs(first.id))).toBe(0);

  const second = await rig.submitGraph(graph);
  await rig.end("canary 0", 1);
  await rig.admin.jobs.cancelJobs({ ids: [toMemberId(second.canary, 1)] });
  expect(await rig.drain()).toEqual(["lint"]);
  expect(await rig.job(second.id)).toMatchObject({ is: "canceled", exitCode: 130 });
});
