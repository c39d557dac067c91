import { expect, it } from "vitest";
import { sql } from "../../../../server/platform/db/sql.js";
import { all, digestOf, uploadBytes } from "../../../support/files.js";
import { newRig, type PuppetAgent, type Rig, TIMEOUT_MS, verdictOn } from "../../../support/protocol.js";

async function take(rig: Rig, agent: PuppetAgent) {
  const { allocation, grant } = await agent.take();
  return { allocation, files: rig.clientFor(grant.jobToken).files };
}

async function runSaving(rig: Rig, agent: PuppetAgent, content: string, code = 0) {
  const job = await take(rig, agent);
  await uploadBytes(job, Buffer.from(content));
  await agent.finish(job.allocation, code);
  return job;
}

it("keeps a pool's content from other pools, and lets its viewers read artifacts", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "other" });
  const digest = await uploadBytes(rig.admin, Buffer.from("input"));
  const jobId = await rig.submit();
  await runSaving(rig, await rig.agent(), "report");
  const [outsider, viewer] = [await rig.user("operator", ["other"]), await rig.user("viewer", ["default"])];

  expect(await verdictOn(outsider.files.startUpload({ upload: { digest, pool: "default" }, size: 5n }))).toBe(
    "forbidden",
  );
  expect((await outsider.files.startUpload({ upload: { digest, pool: "other" }, size: 5n })).stored).toBe(false);
  expect(await verdictOn(rig.submit({ pool: "other", inputs: [digest] }, outsider))).toBe("not_found");
  expect(await verdictOn(outsider.files.listArtifacts({ id: jobId }))).toBe("not_found");
  expect(await verdictOn(all(outsider.files.readArtifacts({ jobId, attempt: 1 })))).toBe("not_found");
  const [{ data }] = await all(viewer.files.readArtifacts({ jobId, attempt: 1 }));
  expect(Buffer.from(data).toString()).toBe("report");
});

it("makes a job upload content that the pool already has, and still keeps only one copy", async () => {
  const rig = await newRig();
  const secret = Buffer.from("someone else's");
  const upload = { digest: await uploadBytes(rig.admin, secret) };
  const id = await rig.submit();
  const job = await take(rig, await rig.agent());

  expect(await verdictOn(all(job.files.readInput(upload)))).toBe("not_found");
  expect(await verdictOn(all(job.files.finishUpload({ upload })))).toBe("not_found");
  const size = BigInt(secret.length);
  const unknown = await job.files.startUpload({ upload: { digest: "0".repeat(64) }, size });
  expect(await job.files.startUpload({ upload, size })).toEqual(unknown);
  expect(await verdictOn(all(job.files.finishUpload({ upload })))).toBe("wrong_state");
  expect((await job.files.listArtifacts({ id })).artifacts).toEqual([]);

  await uploadBytes(job, secret);
  expect((await job.files.startUpload({ upload, size })).stored).toBe(true);
  expect(await rig.db.rows(sql`select digest from blobs where digest is not null`)).toEqual([upload]);
});

it("lets a job read only the last attempt of what it needs, in any pool", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "other" });
  const agent = await rig.agent();
  const stranger = await rig.submit();
  await runSaving(rig, agent, "stranger");
  const needed = await rig.submit({ retries: 1 });
  await runSaving(rig, agent, "first", 1);
  await rig.passRetryTime(3_600_000);
  const last = await runSaving(rig, agent, "second");
  await rig.submit({ pool: "other", needs: [needed] });
  const { files } = await take(rig, await rig.agent({ pool: "other" }));

  const second = { attempt: 2, digest: digestOf(Buffer.from("second")) };
  expect((await files.listArtifacts({ id: needed, attempt: 1 })).artifacts).toMatchObject([second]);
  const reading = (jobId: string, attempt: number) => verdictOn(all(files.readArtifacts({ jobId, attempt })));
  expect([await reading(needed, 2), await reading(needed, 1), await reading(stranger, 1)]).toEqual([
    "accepted",
    "not_found",
    "not_found",
  ]);
  expect(await verdictOn(files.listArtifacts({ id: stranger }))).toBe("not_found");
  expect(await verdictOn(uploadBytes(last, Buffer.from("too late")))).toBe("bad_token");
  expect((await rig.admin.files.listArtifacts({ id: needed, attempt: 1 })).artifacts).toMatchObject([{ attempt: 1 }]);
  await expect(rig.admin.files.listArtifacts({ id: needed, attempt: 3 })).rejects.toThrow("has no attempt 3");
});

it("takes artifacts from an attempt that was declared lost", async () => {
  const rig = await newRig();
  const id = await rig.submit();
  const job = await take(rig, await rig.agent());
  await rig.sweep(TIMEOUT_MS + 1000);
  expect((await rig.job(id)).is).toBe("lost");
  const digest = await uploadBytes(job, Buffer.from("late"));
  expect((await rig.admin.files.listArtifacts({ id })).artifacts).toMatchObject([{ digest }]);
});

it("pages through a batch's artifacts by index", async () => {
  const rig = await newRig();
  const id = await rig.submit({ batch: { count: 2500 } });
  await uploadBytes(rig.admin, Buffer.from("shared"));
  await rig.db.rows(sql`
    with ran as (update jobs set attempt = 1, allocation = 1 where member_index % 5 > 0 returning *), tried as (
      insert into attempts (job_id, number, allocation, agent_id, agent_name, fenced, log_limit)
      select id, 1, 1, '', '', false, 0 from ran
    )
    insert into artifacts select id, 1, batch_id, member_index, (select id from blobs) from ran`);
  const first = await rig.admin.files.listArtifacts({ id });
  const second = await rig.admin.files.listArtifacts({ id, pageToken: first.nextPageToken });
  expect([first.artifacts.length, second.nextPageToken]).toEqual([1000, ""]);
  expect([...first.artifacts, ...second.artifacts].map(({ memberIndex }) => memberIndex)).toEqual(
    Array.from({ length: 2500 }, (_, index) => index).filter((index) => index % 5 > 0),
  );
});
