import { buffer } from "node:stream/consumers";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { JobState, Strategy, TickOutcome } from "../../../../client/index.js";
import { collectOnce } from "../../../../server/base/blobs/collect.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { backUp } from "../../../../server/operations/backups/backup.js";
import { restore } from "../../../../server/operations/backups/restore.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { uploadBytes } from "../../../support/files.js";
import { newRig, type Rig, verdictOn } from "../../../support/protocol.js";

const DAY_MS = 86_400_000;
const job = (spec = {}) => ({ kind: { case: "command" as const, value: { argv: ["true"] } }, ...spec });
const create = (rig: Rig, name: string, request = {}, client = rig.admin) =>
  client.schedules.createSchedule({ name, cron: "@yearly", jobs: [job()], ...request });
const show = async (rig: Rig, name: string) => (await rig.admin.schedules.getSchedule({ name })).schedule;
const jobsOf = async (rig: Rig, name = "") => (await rig.admin.jobs.listJobs({ name })).jobs;
const nextOf = async (rig: Rig, name: string) => timestampDate((await show(rig, name)).nextTickAt);
const passAt = async (rig: Rig, time: Date | number) => {
  while (await fireDueSchedules(rig.context, new Date(time)));
};
const takeTick = async (rig: Rig, name: string) => passAt(rig, await nextOf(rig, name));

it("fires each tick once, with any number of leaders, and not early", async () => {
  const rig = await newRig();
  await create(rig, "often", { allowOverlap: true });
  for (let tick = 1; tick <= 10; tick++) {
    const due = await nextOf(rig, "often");
    await passAt(rig, due.getTime() - 1);
    expect(await jobsOf(rig)).toHaveLength(tick - 1);
    await Promise.all([0, 1, 300, 900].map((lateMs) => passAt(rig, due.getTime() + lateMs)));
    const jobs = await jobsOf(rig, "often");
    expect(jobs).toHaveLength(tick);
    expect(await show(rig, "often")).toMatchObject({
      lastTick: { outcome: TickOutcome.FIRED },
      lastJobIds: [jobs[0].id],
    });
  }
});

it("fires once after downtime, and not for a pause", async () => {
  const rig = await newRig();
  const { schedules } = rig.admin;
  await create(rig, "daily", { cron: "@daily", allowOverlap: true });
  const due = (await nextOf(rig, "daily")).getTime();
  for (const _ of ["once", "again"]) await passAt(rig, due + 9.5 * DAY_MS);
  expect(await jobsOf(rig)).toHaveLength(1);
  expect(await nextOf(rig, "daily")).toEqual(new Date(due + 10 * DAY_MS));

  await rig.db.rows(sql`update schedules set next_tick_at = '2020-01-01Z'`);
  await schedules.resumeSchedule({ name: "daily" });
  expect(await nextOf(rig, "daily")).toEqual(new Date("2020-01-01Z"));
  expect((await schedules.pauseSchedule({ name: "daily" })).schedule.paused).toBe(true);
  await passAt(rig, due + 20 * DAY_MS);
  const beforeResuming = Date.now();
  await schedules.resumeSchedule({ name: "daily" });
  await passAt(rig, beforeResuming);
  expect([(await jobsOf(rig)).length, (await show(rig, "daily")).paused]).toEqual([1, false]);
});

it.each([
  ["spring", "2027-03-13T07:30Z", "2027-03-14T07:00Z", "2027-03-15T06:30Z"],
  ["autumn", "2027-11-06T05:30Z", "2027-11-07T05:30Z", "2027-11-08T06:30Z"],
])("runs a nightly job once on the night of the %s change", async (season, dayBefore, thatNight, dayAfter) => {
  const rig = await newRig();
  const cron = season === "spring" ? "30 2 * * *" : "30 1 * * *";
  await create(rig, "nightly", { cron, timezone: "America/New_York", allowOverlap: true });
  await rig.db.rows(sql`update schedules set next_tick_at = ${dayBefore}`);
  await passAt(rig, new Date(dayBefore));
  for (let quarter = -8; quarter <= 12; quarter++) await passAt(rig, Date.parse(thatNight) + quarter * 900_000);
  expect(await jobsOf(rig)).toHaveLength(2);
  expect(timestampDate((await show(rig, "nightly")).lastTick.time)).toEqual(new Date(thatNight));
  expect(await nextOf(rig, "nightly")).toEqual(new Date(dayAfter));
});

it("submits items and needs afresh at each tick, and skips while any of the last jobs is live", async () => {
  const rig = await newRig();
  const jobs = [job({ name: "test", needs: ["build"], batch: { items: ["a", "b"] } }), job({ name: "build" })];
  await create(rig, "ci", { jobs });
  for (const round of [1, 2]) {
    await takeTick(rig, "ci");
    const { lastJobIds } = await show(rig, "ci");
    const [batchId, buildId] = lastJobIds;
    expect(await rig.job(batchId)).toMatchObject({ state: JobState.BLOCKED, spec: { needs: [buildId] } });
    expect((await rig.admin.jobs.listJobs({ batchId })).jobs.map(({ member }) => member.item)).toEqual(["b", "a"]);
    for (const id of lastJobIds) {
      await takeTick(rig, "ci");
      expect(await show(rig, "ci")).toMatchObject({ lastTick: { outcome: TickOutcome.SKIPPED }, lastJobIds });
      await rig.admin.jobs.cancelJobs({ ids: [id] });
    }
    expect(await jobsOf(rig)).toHaveLength(3 * round);
  }
});

it("lets no failing schedule block another, and records the outcome of each", async () => {
  const rig = await newRig();
  await create(rig, "broken");
  await create(rig, "nobody", { jobs: [job({ strategy: Strategy.EACH })] });
  await create(rig, "good");
  await rig.db.rows(sql`update schedules set timezone = 'Nowhere' where name = 'broken'`);
  const due = await nextOf(rig, "good");
  await passAt(rig, due);
  expect((await rig.admin.schedules.listSchedules({})).schedules.map(({ lastTick }) => lastTick)).toMatchObject([
    { outcome: TickOutcome.DELAYED },
    { outcome: TickOutcome.FIRED },
    { outcome: TickOutcome.REFUSED, reason: expect.stringContaining("no online agent matches") },
  ]);

  await rig.db.rows(sql`update schedules set timezone = 'UTC'`);
  await passAt(rig, due.getTime() + 60_000);
  expect((await jobsOf(rig)).map(({ name }) => name)).toEqual(["broken", "good"]);
});

it("runs as its token, and not once that is revoked or has expired", async () => {
  const rig = await newRig();
  const [revoked, expired] = [await rig.userToken("operator"), await rig.userToken("admin")];
  await create(rig, "revoked", { allowOverlap: true }, rig.clientFor(revoked.secret));
  await create(rig, "expired", { allowOverlap: true }, rig.clientFor(expired.secret));
  await takeTick(rig, "revoked");
  const authors = () => rig.db.rows(sql`select submitted_by, trust from jobs order by name`);
  const expected = [
    { submittedBy: expired.token.name, trust: "owner" },
    { submittedBy: revoked.token.name, trust: "operator" },
  ];
  expect(await authors()).toEqual(expected);

  await rig.admin.tokens.revokeToken({ id: revoked.token.id });
  await rig.db.rows(sql`update tokens set expires_at = now() where id = ${expired.token.id}`);
  await takeTick(rig, "revoked");
  expect(await authors()).toEqual(expected);
  for (const name of ["revoked", "expired"]) {
    const reason = expect.stringContaining(`${name}; take it over with`);
    expect(await show(rig, name)).toMatchObject({
      obstacle: reason,
      lastTick: { outcome: TickOutcome.REFUSED, reason },
    });
    expect(await verdictOn(rig.admin.schedules.resumeSchedule({ name }))).toBe("wrong_state");
  }
});

it("shows each token only what it may see", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "gpu" });
  await create(rig, "inside", { jobs: [job({ pool: "gpu", env: { KEY: "secret" } })] });
  const { schedule } = await create(rig, "across", { jobs: [job({ pool: "gpu" }), job()] });
  const [viewer, operator] = [await rig.user("viewer"), await rig.user("operator", ["gpu"])];
  expect((await viewer.schedules.getSchedule({ name: "inside" })).schedule.jobs[0].env).toEqual({ KEY: "" });
  expect((await operator.schedules.getSchedule({ name: "inside" })).schedule.jobs[0].env).toEqual({ KEY: "secret" });
  expect((await operator.schedules.listSchedules({})).schedules).toMatchObject([{ name: "inside", jobs: [] }]);
  for (const call of [
    "getSchedule",
    "updateSchedule",
    "runSchedule",
    "pauseSchedule",
    "resumeSchedule",
    "deleteSchedule",
  ] as const)
    for (const name of ["across", schedule.id])
      expect(await verdictOn(operator.schedules[call]({ name }))).toBe("not_found");
  expect(await verdictOn(create(rig, "outside", { jobs: [job({ pool: "default" })] }, operator))).toBe("forbidden");
  await expect(rig.admin.pools.deletePool({ name: "gpu" })).rejects.toThrow("pool gpu has 2 schedules");
});

it("refuses a schedule that could not fire, and stores nothing of it", async () => {
  const rig = await newRig();
  await create(rig, "taken");
  const cases: [object, RegExp][] = [
    [{ name: "taken" }, /already exists/],
    [{ name: "two words" }, /the name must be/],
    [{ cron: "soon" }, /no cron expression/],
    [{ jobs: [job({ pool: "none" })] }, /no pool "none"/],
    [{ jobs: [job({ needs: [await rig.submit()] })] }, /can need only each other/],
    [{ jobs: [job({ name: "a", needs: ["a"] })] }, /cycle/],
    [{ jobs: [job({ inputs: ["0".repeat(64)] })] }, /has no input/],
    [{ jobs: [job({ batch: { count: 100_001 } })] }, /limit is 100000 a tick/],
    [{ jobs: [job({ batch: { items: Array(50).fill("x".repeat(100_000)) } })] }, /limit of 4 MiB/],
  ];
  for (const [request, message] of cases) await expect(create(rig, "new", request)).rejects.toThrow(message);
  expect(await rig.db.rows(sql`select name from schedules`)).toEqual([{ name: "taken" }]);
});

it("keeps its inputs through collection and a backup, until it is deleted", async () => {
  const [source, rig] = [await newRig(), await newRig()];
  const collect = async () => {
    for (const days of [30, 60]) while (await collectOnce(rig.db, new Date(Date.now() + days * DAY_MS)));
    return (await rig.db.rows(sql`select 1 from blobs`)).length;
  };
  const inputs = [await uploadBytes(source.admin, Buffer.from("an archive"))];
  await create(source, "kept", { jobs: [job({ inputs })] });
  const backup = await buffer(backUp(source.db));
  await restore(
    rig.db,
    (async function* () {
      yield backup;
    })(),
    false,
  );
  expect(await collect()).toBe(1);
  await takeTick(rig, "kept");
  const [id] = (await show(rig, "kept")).lastJobIds;
  expect((await rig.job(id)).spec.inputs).toEqual(inputs);

  await rig.admin.schedules.deleteSchedule({ name: "kept" });
  expect(await rig.db.rows(sql`select spec_id as id from inputs union select id from specs`)).toEqual([{ id }]);
});

it("keeps a fill's jobs on every agent, new ones too, and makes no empty batch", async () => {
  const rig = await newRig();
  const service = job({ strategy: Strategy.FILL, batch: { count: 2, skipOffline: true }, retries: -1, fence: false });
  await create(rig, "cache", { allowOverlap: true, jobs: [service] });
  const outcomeOfTick = () => takeTick(rig, "cache").then(async () => (await show(rig, "cache")).lastTick.outcome);
  expect(await outcomeOfTick()).toBe(TickOutcome.REFUSED);
  for (const name of ["first", "second"]) {
    const agent = await rig.agent({ name, concurrency: 5 });
    expect([await outcomeOfTick(), await outcomeOfTick()]).toEqual([TickOutcome.FIRED, TickOutcome.SKIPPED]);
    expect(await agent.takeAll()).toHaveLength(2);
    expect(await outcomeOfTick()).toBe(TickOutcome.SKIPPED);
  }
  expect(await rig.db.rows(sql`select total from batches`)).toEqual([{ total: 2 }, { total: 2 }]);
});
