import { expect, it } from "vitest";
import { ConcernKind, When } from "../../../../client/index.js";
import { toMemberId } from "../../../../model/ids.js";
import { newPipelineRig } from "../../../support/pipelines.js";
import { verdictOn } from "../../../support/protocol.js";

it.each([
  ["job", {}, ["release"]],
  ["batch", { batch: { count: 2 } }, ["release 0", "release 1"]],
])("holds a %s, without a slot or a turn, until it is approved and its needs are met", async (_, spec, labels) => {
  const rig = await newPipelineRig();
  const { jobs, activity, audit } = rig.admin;
  const group = { name: "deploy", limit: 2 };
  const graph = { test: {}, release: { ...spec, needs: ["test"], approve: true, group } };
  const { id, release } = await rig.submitGraph(graph);
  expect((await rig.job(release)).awaitsApproval).toBe(false);
  await rig.submitGraph({ other: { group: { ...group, limit: 1 } } });
  expect(await rig.drain()).toEqual(["other", "test"]);
  const waiting = { is: "blocked", awaitsApproval: true, reason: expect.stringContaining(`job approve ${release}`) };
  expect([await rig.job(release), await rig.job(id)]).toMatchObject([waiting, waiting]);
  const listConcerns = async () => (await activity.listConcerns({})).concerns;
  expect(await listConcerns()).toMatchObject([{ kind: ConcernKind.JOB_AWAITS_APPROVAL, subject: release }]);

  await rig.admin.pools.createPool({ name: "other" });
  expect(await verdictOn((await rig.user("operator", ["other"])).jobs.approveJob({ id: release }))).toBe("not_found");
  const operator = await rig.user("operator");
  await Promise.all([operator.jobs.approveJob({ id: release }), operator.jobs.approveJob({ id: release })]);
  await expect(jobs.rejectJob({ id: release })).rejects.toThrow("already approved by operator");
  expect([await rig.drain(), await listConcerns()]).toEqual([labels, []]);
  expect([await rig.job(release), await rig.job(id)]).toMatchObject([{ approvedBy: "operator" }, { is: "succeeded" }]);
  const { entries } = await audit.listAuditEntries({ search: "job.approve" });
  expect(entries).toMatchObject([{ actor: "operator", subject: release, detail: "release" }]);

  // An approval in advance does not overrule the needs.
  const early = await rig.submitGraph(graph);
  await jobs.approveJob({ id: early.release });
  expect(await rig.drain({ test: 1 })).toEqual(["test"]);
  // The retry is a new job, and needs an approval of its own.
  const { ids } = await rig.retry(early.id);
  await expect(jobs.approveJob({ id: early.id })).rejects.toThrow("is a pipeline");
  expect(await rig.drain()).toEqual(["test"]);
  await jobs.approveJob({ id: ids.release });
  expect(await rig.drain()).toEqual(labels);
});

it("misses no approval that comes as the last need ends", async () => {
  const rig = await newPipelineRig();
  for (let round = 0; round < 6; round++) {
    const batch = round % 2 ? { count: 1 } : undefined;
    const { gate } = await rig.submitGraph({ first: {}, gate: { needs: ["first"], approve: true, batch } });
    await rig.end("first");
    await Promise.all([rig.schedule(), rig.admin.jobs.approveJob({ id: gate })]);
    expect(await rig.drain()).toHaveLength(1);
  }
});

it("cancels a rejected job with what needs it, which is no failure, and refuses what cannot be decided", async () => {
  const rig = await newPipelineRig();
  const { jobs } = rig.admin;
  const ids = await rig.submitGraph({
    gate: { approve: true, allowFailure: true },
    gates: { approve: true, batch: { count: 2 } },
    after: { needs: ["gate"] },
    alarm: { needs: ["gate"], when: When.FAILURE },
    cleanup: { needs: ["gate", "gates"], when: When.ALWAYS },
  });
  expect(await rig.start()).toEqual([]);
  await expect(jobs.approveJob({ id: ids.after })).rejects.toThrow("without --approve");
  await expect(jobs.approveJob({ id: toMemberId(ids.gates, 0) })).rejects.toThrow(`whole: ${ids.gates}`);
  for (const id of [ids.gate, ids.gate, ids.gates])
    expect((await jobs.rejectJob({ id })).job?.reason).toContain("canceled, because it was rejected by admin");
  await expect(jobs.approveJob({ id: ids.gate })).rejects.toThrow(`muster job retry ${ids.gate}`);
  expect(await rig.drain()).toEqual(["cleanup"]);
  expect(await rig.job(ids.id)).toMatchObject({ is: "canceled", exitCode: 130 });

  const again = await rig.retry(ids.gate);
  expect([again.made, again.awaitsApproval]).toEqual([["after", "alarm", "cleanup", "gate"], true]);
  await jobs.cancelJobs({ ids: [again.id] });
  await expect(jobs.approveJob({ id: again.id })).rejects.toThrow("has already ended");
});
