import { expect, it } from "vitest";
import { JobState } from "../../../../client/index.js";
import { toMemberId } from "../../../../model/ids.js";
import { toRole } from "../../../../model/roles.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newRig, type Rig } from "../../../support/protocol.js";

async function names({ admin }: Rig, request, client = admin) {
  const found: string[] = [];
  let pageToken = "";
  do {
    const page = await client.jobs.listJobs({ pageSize: 2, ...request, pageToken });
    found.push(...page.jobs.map(({ name, member }) => (member ? `${name}[${member.index}]` : name)));
    pageToken = page.nextPageToken;
  } while (pageToken);
  return found;
}

it("searches names, IDs, agents and submitters in any letter case, and takes every character as text", async () => {
  const rig = await newRig();
  const agent = await rig.agent({ name: "Zürich-7" });
  const id = await rig.submit({ name: "ÉTÉ" });
  await agent.take();
  const odd = ["100%", "a_b.c", "back\\slash", "[x]*(", "it's 🚀"];
  for (const name of [...odd, "a-b-c"]) await rig.submit({ name });
  const scope = { case: "user", value: { role: toRole("operator") } } as const;
  await rig.submit(
    { name: "hers" },
    rig.clientFor((await rig.admin.tokens.createToken({ name: "Lou", scope })).secret),
  );

  for (const search of ["été", "ÉtÉ", "ZÜR", id.slice(-9).toUpperCase()])
    expect(await names(rig, { search })).toEqual(["ÉTÉ"]);
  expect(await names(rig, { search: "lOU" })).toEqual(["hers"]);
  for (const [index, search] of ["%", "_b.", "\\", "]*(", "'S 🚀"].entries())
    expect(await names(rig, { search })).toEqual([odd[index]]);
  expect(await names(rig, { search: "ß".repeat(200) })).toEqual([]);
  expect(await names(rig, { search: "été", states: [JobState.QUEUED] })).toEqual([]);
});

it("lists a batch as one entry, under every filter and across pages", async () => {
  const rig = await newRig();
  await rig.admin.pools.createPool({ name: "other" });
  const agent = await rig.agent({ name: "worker", concurrency: 1 });
  const batchId = await rig.submit({ name: "shards", batch: { count: 3 } });
  await agent.take();
  await rig.submit({ name: "alone" });
  for (const name of ["x", "y", "z"]) await rig.submit({ name, pool: "other", batch: { count: 2 } });
  await rig.submit({ name: "last", needs: [batchId] });
  const folded = (request = {}, client = rig.admin) => names(rig, { foldBatches: true, ...request }, client);

  expect(await folded()).toEqual(["last", "z", "y", "x", "alone", "shards"]);
  expect(await folded({}, await rig.user("viewer", ["default"]))).toEqual(["last", "alone", "shards"]);
  expect(await folded({ states: [JobState.RUNNING, JobState.BLOCKED] })).toEqual(["last", "shards"]);
  expect(await folded({ states: [JobState.QUEUED], pool: "default" })).toEqual(["alone"]);
  expect(await folded({ name: "y" })).toEqual(["y"]);
  for (const search of ["SHARD", batchId, toMemberId(batchId, 2), "worker"])
    expect(await folded({ search })).toEqual(["shards"]);
  expect(await names(rig, { batchId, search: "worker" })).toEqual(["shards[0]"]);
  const { jobs } = await rig.admin.jobs.listJobs({ foldBatches: true, name: "shards" });
  expect(jobs).toMatchObject([{ id: batchId, members: { total: 3, running: 1, queued: 2 } }]);
});

it("finds a member by its batch's ID, its title and its item", async () => {
  const rig = await newRig();
  const items = Array.from({ length: 12 }, (_, index) => `photo-${index}.png`);
  const batchId = await rig.submit({ name: "shards", batch: { items } });
  await rig.submit({ name: "others", batch: { count: 2 } });
  await rig.submit({ name: "bug #1" });

  expect(await names(rig, { search: batchId.toUpperCase(), pageSize: 50 })).toHaveLength(12);
  for (const search of ["shards #1", "SHARDS#1", "Photo-1.png"])
    expect(await names(rig, { search })).toEqual(["shards[1]"]);
  expect(await names(rig, { search: "#1" })).toEqual(["bug #1", "others[1]", "shards[1]"]);
});

it("tells a user's own jobs, batches and pipelines from those of others, as fair share does", async () => {
  const rig = await newRig();
  const scope = { case: "user", value: { role: toRole("operator") } } as const;
  const [ann, login, namesake] = await Promise.all(
    [1, 2, 3].map(() => rig.admin.tokens.createToken({ name: "ann", scope })),
  );
  await rig.db.rows(
    sql`update tokens set root_id = ${ann.token.id}, parent_id = ${ann.token.id} where id = ${login.token.id}`,
  );
  const [asAnn, asLogin, asNamesake] = [ann, login, namesake].map(({ secret }) => rig.clientFor(secret));
  const released = await rig.submit({ name: "from 0.1.0" }, asNamesake);
  await rig.db.rows(sql`update jobs set submitter_token_id = null where id = ${released}`);
  const batchId = await rig.submit({ name: "hers", batch: { count: 1 } }, asLogin);
  await asLogin.submitAll([{ name: "step", command: { argv: ["true"] } }], { pipeline: { name: "ci" } });
  await rig.submit({ name: "theirs", batch: { count: 1 } }, asNamesake);

  const split = (request) =>
    Promise.all(["mine", "notMine"].map((key) => names(rig, { ...request, [key]: true }, asAnn)));
  expect(await split({})).toEqual([["step", "hers[0]", "from 0.1.0"], ["theirs[0]"]]);
  expect(await split({ foldBatches: true })).toEqual([["step", "hers", "from 0.1.0"], ["theirs"]]);
  expect(await split({ batchId })).toEqual([["hers[0]"], []]);
  expect(await split({ pipelines: true })).toEqual([["ci"], []]);
  expect(await names(rig, { pipelines: true, mine: true }, asNamesake)).toEqual([]);
});
