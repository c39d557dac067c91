import { timestampDate } from "@bufbuild/protobuf/wkt";
import { expect, it } from "vitest";
import { TickOutcome } from "../../../../client/index.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { lockIfStillDue, selectDueSchedules } from "../../../../server/features/schedules/store.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

const name = "s";
const job = (word: string, spec = {}) => ({ kind: { case: "command" as const, value: { argv: [word] } }, ...spec });

async function newSchedule() {
  const rig = await newRig();
  const { schedules } = rig.admin;
  await schedules.createSchedule({ name, cron: "@yearly", jobs: [job("old"), job("other", { name: "b" })] });
  const show = async () => (await schedules.getSchedule({ name })).schedule;
  const getNextTick = async () => timestampDate((await show()).nextTickAt);
  const takeTick = async () => fireDueSchedules(rig.context, await getNextTick());
  const listTrust = async () => (await rig.db.rows(sql`select trust from jobs order by seq`)).map(({ trust }) => trust);
  return { rig, schedules, show, getNextTick, takeTick, listTrust, operator: (await rig.user("operator")).schedules };
}

it("changes only what is given, keeps a pause, and changes nothing if a part is refused", async () => {
  const { schedules, show, getNextTick } = await newSchedule();
  const before = await show();
  await schedules.updateSchedule({ name, allowOverlap: true });
  expect(await show()).toEqual({ ...before, allowOverlap: true });
  await schedules.updateSchedule({ name, cron: "0 5 1 7 *", timezone: "Asia/Tokyo" });
  expect((await getNextTick()).toISOString()).toMatch(/-06-30T20:00/);

  await schedules.pauseSchedule({ name });
  await schedules.updateSchedule({ name, cron: "@daily" });
  const paused = await show();
  expect(paused).toMatchObject({ paused: true, cron: "@daily", timezone: "Asia/Tokyo", createdBy: before.createdBy });
  for (const change of [{ cron: "never" }, { cron: "@hourly", jobs: [job("new", { pool: "absent" })] }])
    expect(await verdictOn(schedules.updateSchedule({ name, ...change }))).not.toBe("accepted");
  expect(await show()).toEqual(paused);
});

it("submits new jobs with their author's token, even at a tick that had been read before", async () => {
  const { rig, operator, getNextTick, takeTick, listTrust } = await newSchedule();
  const [due] = await selectDueSchedules(rig.db, await getNextTick(), 1);
  await operator.updateSchedule({ name, jobs: [job("new")] });
  expect([await lockIfStillDue(rig.db, due), (await rig.db.rows(sql`select from specs`)).length]).toEqual([false, 1]);
  await takeTick();
  const [{ id }] = (await rig.admin.jobs.listJobs({})).jobs;
  expect([(await rig.job(id)).spec.kind.value.argv, await listTrust()]).toEqual([["new"], ["operator"]]);
});

it("runs by hand as a tick, with the trust of the schedule, and leaves the next tick where it is", async () => {
  const { rig, schedules, operator, show, getNextTick, takeTick, listTrust } = await newSchedule();
  const next = await getNextTick();
  const { pipeline } = await schedules.runSchedule({ name });
  expect([pipeline.schedule, await getNextTick(), await listTrust()]).toEqual([name, next, ["owner", "owner"]]);
  expect(await show()).toMatchObject({ lastPipelineId: pipeline.id, ticks: [{ outcome: TickOutcome.FIRED }] });
  expect(await verdictOn(schedules.runSchedule({ name }))).toBe("wrong_state");
  await takeTick();
  expect((await show()).lastTick.outcome).toBe(TickOutcome.SKIPPED);

  await operator.updateSchedule({ name, allowOverlap: true, jobs: [job("new")] });
  await schedules.pauseSchedule({ name });
  await schedules.runSchedule({ name });
  expect([(await show()).paused, await listTrust()]).toEqual([true, ["owner", "owner", "operator"]]);
  await rig.db.rows(sql`update tokens set revoked_at = now() where role = 'operator'`);
  await expect(schedules.runSchedule({ name })).rejects.toThrow("was revoked");
  await expect(schedules.updateSchedule({ name, cron: "@daily" })).rejects.toThrow("was revoked");
  expect((await schedules.updateSchedule({ name, jobs: [job("new")] })).schedule.obstacle).toBe("");
});

it("lets nobody run or retime jobs that are trusted further than their own", async () => {
  const { operator } = await newSchedule();
  for (const call of [() => operator.runSchedule({ name }), () => operator.updateSchedule({ name, cron: "@daily" })])
    expect(await verdictOn(call())).toBe("forbidden");
});
