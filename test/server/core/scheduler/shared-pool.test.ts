import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { parkUnfitJobs } from "../../../../server/core/scheduler/parking.js";
import { fireDueSchedules } from "../../../../server/features/schedules/fire.js";
import { expireOnce } from "../../../../server/operations/retention/pass.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { ROOT } from "../../../support/lab.js";
import { newRig, type Rig } from "../../../support/protocol.js";

const TRUE = { command: { argv: ["true"] } };

async function submitMany(client: Rig["admin"], length: number) {
  return (await client.submitAll(Array(length).fill(TRUE))).map(({ id }) => id);
}

const listIds = (allocations: { jobId: string }[]) => allocations.map(({ jobId }) => jobId).sort();

it("gives a second user the next free slot behind a backlog, even the only one, and says each job's place", async () => {
  const rig = await newRig({}, {}, { allocatesAtSubmission: true });
  const agent = await rig.agent({ concurrency: 1 });
  const backlog = await submitMany(await rig.user("operator"), 1100);
  let { allocation } = await agent.take();
  const second = await submitMany(await rig.user("operator"), 2);
  const reasons = await Promise.all(
    [second[0], backlog[1], backlog[1099]].map(async (id) => (await rig.job(id)).reason),
  );
  expect(reasons.map((reason) => reason.split("; ")[1])).toEqual([
    "it is number 1 in the queue",
    "it is number 2 in the queue",
    "1000 or more jobs are ahead of it",
  ]);
  for (const id of [second[0], backlog[1], second[1], backlog[2]]) {
    await agent.finish(allocation, 0);
    ({ allocation } = await agent.take());
    expect(allocation.jobId).toBe(id);
  }
});

it("gives all the room that comes free to a user who is far behind", async () => {
  const rig = await newRig();
  const [first, second] = [await rig.user("operator"), await rig.user("operator")];
  await rig.agent({ concurrency: 8 });
  await submitMany(first, 20);
  await rig.schedule();
  const behind = await submitMany(second, 20);
  expect(listIds(await (await rig.agent({ concurrency: 7 })).allocations())).toEqual(behind.slice(0, 7).sort());
});

it("holds a user to the pool's limit, at submission too, and leaves the rest to others", async () => {
  const rig = await newRig({}, {}, { allocatesAtSubmission: true });
  const [agent, user] = [await rig.agent({ concurrency: 9 }), await rig.user("operator")];
  expect((await rig.admin.pools.updatePool({ name: "default", maxPerUser: 2 })).pool).toMatchObject({ maxPerUser: 2 });
  const own = [...(await submitMany(user, 3)), await rig.submit({}, user)];
  const other = await rig.submit();
  const allocations = await agent.takeAll();
  expect(listIds(allocations)).toEqual([own[0], own[1], other].sort());
  expect((await rig.job(own[2])).reason).toMatch(/^waiting for other jobs of .* at most 2 jobs of one user at a time$/);
  await agent.finish(
    allocations.find(({ jobId }) => jobId === own[0]),
    0,
  );
  expect(listIds(await agent.allocations())).toEqual([own[2]]);
  await expect(rig.submit({ batch: { count: 3, allOrNothing: true } })).rejects.toThrow("would never start");
  await rig.admin.pools.updatePool({ name: "default", maxPerUser: 0 });
  expect(await agent.allocations()).toHaveLength(2);
});

it("counts no job that a limit holds back as ahead of another", async () => {
  const rig = await newRig();
  await rig.admin.pools.updatePool({ name: "default", maxPerUser: 2 });
  await rig.agent({ concurrency: 1 });
  await rig.submit({ priority: 1, batch: { count: 30 } });
  await rig.schedule();
  const id = await rig.submit({}, await rig.user("operator"));
  expect((await rig.job(id)).reason).toMatch(/; it is number 2 in the queue$/);
});

it("keeps the turn of a job that has kept another user out, until it starts", async () => {
  const rig = await newRig();
  const [first, second] = [await rig.user("operator"), await rig.user("operator")];
  await rig.submit({}, first);
  await (await rig.agent({ concurrency: 1 })).take();
  const agent = await rig.agent({ concurrency: 3, labels: { big: "yes" } });
  await submitMany(second, 9);
  const running = await agent.takeAll();
  const alone = await rig.submit({ exclusive: true, require: { big: "yes" } }, first);
  for (const allocation of running) {
    expect(await agent.allocations()).toEqual([]);
    await agent.finish(allocation, 0);
  }
  expect(listIds(await agent.allocations())).toEqual([alone]);
  expect(await rig.db.rows(sql`select from jobs where reserved_at is not null`)).toEqual([]);

  expect(await rig.db.rows(sql`select from served_users`)).toHaveLength(2);
  await expireOnce(rig.context, new Date(Date.now() + 2 * rig.context.settings.retentionMs));
  expect(await rig.db.rows(sql`select from served_users`)).toEqual([]);
});

it("lets only admins go beyond the pool's priority", async () => {
  const rig = await newRig();
  const user = await rig.user("operator");
  await expect(rig.submit({ priority: 1 }, user)).rejects.toThrow(
    "only an admin may give a priority above 0 in pool default",
  );
  await rig.submit({ priority: -1 }, user);
  await rig.submit({ priority: 9 }, await rig.user("admin", ["default"]));
  await rig.admin.pools.updatePool({ name: "default", maxPriority: 5 });
  await rig.submit({ priority: 5 }, user);
  await expect(rig.submit({ priority: 6 }, user)).rejects.toThrow("above 5");

  // A retry and a tick cannot be given another priority, so theirs is lowered.
  const urgent = await rig.submit({ priority: 9 });
  await rig.admin.jobs.cancelJobs({ ids: [urgent] });
  const { job: retry } = await user.jobs.retryJob({ id: urgent });
  expect((await rig.job(retry.id)).spec.priority).toBe(5);
  const jobs = [{ kind: { case: "command" as const, value: { argv: ["true"] } }, priority: 5 }];
  await user.schedules.createSchedule({ name: "tick", cron: "@daily", jobs });
  await rig.admin.pools.updatePool({ name: "default", maxPriority: 2 });
  await fireDueSchedules(rig.context, new Date(Date.now() + 2 * 86_400_000));
  const { schedule } = await user.schedules.getSchedule({ name: "tick" });
  expect((await rig.job(schedule.lastJobIds[0])).spec.priority).toBe(2);
});

it("shares fairly among the jobs that waited at the upgrade, and keeps the priorities that were in use", async () => {
  const rig = await newRig();
  await rig.admin.pools.updatePool({ name: "default", maxPriority: 9 });
  const [first, second] = [await rig.user("operator"), await rig.user("operator")];
  const ids = [...(await submitMany(first, 3)), ...(await submitMany(second, 1))];
  await rig.admin.jobs.cancelJobs({
    ids: [await rig.submit({ priority: 3 }, first), await rig.submit({ priority: 8 })],
  });
  const migrations = join(ROOT, "server/platform/db/migrations");
  const [migration] = readdirSync(migrations).filter((name) => name.endsWith("_fair_share.sql"));
  await rig.db.transaction((tx) =>
    tx.script(`drop table served_users; alter table pools drop max_per_user, drop max_priority;
      update jobs set demand = demand - 'userId', demand_key = 'shared';
      ${readFileSync(join(migrations, migration), "utf8")}`),
  );
  expect(listIds(await (await rig.agent({ concurrency: 2 })).allocations())).toEqual([ids[0], ids[3]].sort());
  expect((await rig.admin.pools.getPool({ name: "default" })).pool?.maxPriority).toBe(3);
});

it("keeps an agent for an exclusive job, before and while it runs", async () => {
  const rig = await newRig();
  const agent = await rig.agent({ concurrency: 3 });
  await rig.submit();
  const [before] = await agent.takeAll();
  const [alone, after] = [await rig.submit({ exclusive: true }), await rig.submit()];
  expect(await agent.allocations()).toEqual([]);
  expect((await rig.job(alone)).reason).toMatch(/^waiting for an agent in pool default to empty/);
  await agent.finish(before, 0);
  const taken = await agent.takeAll();
  expect([listIds(taken), await agent.allocations()]).toEqual([[alone], []]);
  await agent.finish(taken[0], 0);
  expect(listIds(await agent.allocations())).toEqual([after]);
});

it("brings back exactly the parked jobs whose lists and exclusions a new agent meets", async () => {
  const rig = await newRig();
  const met = [{ zone: "a, b" }, { "zone!": "a" }, { "rack!": "1" }, { name: "x,y" }];
  const unmet = [{ zone: "a,c" }, { "zone!": "a,b" }, { rack: "1,2" }];
  const ids: string[] = [];
  for (const require of [...met, ...unmet]) ids.push(await rig.submit({ require }));
  await parkUnfitJobs(rig.context);
  const agent = await rig.agent({ concurrency: 9, labels: { zone: "b", name: "x,y" } });
  expect((await rig.db.rows(sql`select id from jobs where parked order by seq`)).map(({ id }) => id)).toEqual(
    ids.slice(4),
  );
  expect(listIds(await agent.allocations())).toEqual(ids.slice(0, 4).sort());
  expect((await rig.job(ids[5])).reason).toBe("needs zone!=a,b; the agents in pool default have zone=b");
  const jobs = ["zoen!", "zone!"].map((key) => ({
    kind: { case: "command" as const, value: TRUE.command },
    require: { [key]: "a" },
  }));
  expect((await rig.admin.jobs.previewJobs({ jobs })).previews.map(({ obstacle }) => obstacle)).toEqual([
    "no agent in pool default has the label zoen, so zoen!= excludes none",
    "",
  ]);
});
