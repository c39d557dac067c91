import { Readable } from "node:stream";
import { beforeEach, expect, it } from "vitest";
import { JobState, PlanStatus } from "../../../../client/index.js";
import { fireDueTriggers } from "../../../../server/features/run-triggers/fire.js";
import { restore } from "../../../../server/operations/backups/restore.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newCloudRig } from "../../../support/cloud-rig.js";
import { needsProgram } from "../../../support/fixtures.js";
import { addPerson } from "../../../support/people.js";
import { addRepo, newGitHub, settleRepos, syncRepos } from "../../../support/repos.js";

const FILES = {
  "w/main.tf": 'module "net" { source = "../modules/net" }',
  "other/main.tf": "",
  "modules/net/main.tf": "",
};

beforeEach((context) => needsProgram(context, "git"));

/** The workspaces `w` and `other` follow the folders of their names on main. */
async function newFollowers(settings = {}) {
  const tf = await newCloudRig();
  const { rig, admin } = tf;
  const hosted = await newGitHub(rig.lab);
  const first = await hosted.push("main", FILES);
  await addRepo(rig, hosted);
  const set = (changes = {}, client = admin) =>
    client.terraform.updateWorkspace({
      name: "w",
      settings: { pool: "default", repo: { name: "infra" }, workingDirectory: "w", ...settings, ...changes },
    });
  await admin.terraform.createWorkspace({
    name: "other",
    settings: { repo: { name: "infra" }, workingDirectory: "other" },
  });
  await set();
  await syncRepos(rig);
  const seen = new Set<string>();
  /** Polls, and returns the plans that are new since the last call. */
  async function sync() {
    await syncRepos(rig);
    const fresh = (await admin.terraform.listPlans({})).plans.filter(({ id }) => !seen.has(id));
    for (const { id } of fresh) seen.add(id);
    return fresh;
  }
  return {
    ...tf,
    hosted,
    first,
    set,
    sync,
    listPlanned: async () => (await sync()).map(({ workspace }) => workspace).sort(),
    async readStatus(commit: string, context: string) {
      await rig.db.rows(sql`update plans set report_at = now() where report_at is not null`);
      await settleRepos(rig);
      const { state, description } = (await hosted.readStatuses(commit))[context];
      return `${state}: ${description}`;
    },
  };
}

it("refuses settings from which no plan could be made, and those that reach past a user's rights", async () => {
  const { rig, admin, hosted, set, workspace } = await newFollowers({ requireApproval: true });
  await hosted.push("mine", { "hcp/main.tf": 'terraform {\n  cloud { organization = "acme" }\n}' });
  for (const [changes, cause] of [
    [{ repo: { name: "none" } }, 'no repository "none"'],
    [{ repo: { name: "infra", branch: "mian" } }, 'no branch "mian"'],
    [{ workingDirectory: "W" }, 'no .tf file in the folder "W"'],
    [{ repo: { name: "infra", branch: "mine" }, workingDirectory: "hcp" }, "import the state"],
    [{ repo: { name: "infra", watch: ["../modules"] } }, "from the repository's root"],
    [{ stateOnly: true }, "only stores state"],
  ] as const)
    await expect(set(changes)).rejects.toThrow(cause);

  const { client } = await addPerson(rig, "ana", { role: "operator", workspace: "w" });
  await expect(set({ repo: { name: "infra", branch: "mine" } }, client)).rejects.toThrow(/admin/);
  hosted.override = (_request, response) => response.writeHead(503).end();
  await set({ repo: { name: "infra", branch: "main", watch: ["/data/"] } }, client);
  expect((await workspace()).settings.repo).toMatchObject({ name: "infra", branch: "main", watch: ["data"] });
  await expect(admin.repos.deleteRepo({ name: "infra" })).rejects.toThrow("workspace w");
  await set({ repo: undefined });
  await expect(set({}, client)).rejects.toThrow("using a repository");
});

it("plans a pull request as a planner would, and lets nothing apply that plan", async () => {
  const tf = await newFollowers({ autoApply: true });
  const { rig, admin, hosted, sync, start, finishPlan, planOf, submitApply, readStatus } = tf;
  const commit = await hosted.push("topic", { "modules/net/main.tf": "# new" });
  // What the branch has gained since the two parted is no change of the pull request's.
  await hosted.push("main", { "other/main.tf": "# new" });
  await sync();
  await finishPlan(await start(), { hasChanges: false });
  const number = await hosted.openPull("topic");
  const revision = { commit, branch: "main", proposed: true, pullRequest: { number, author: "writer" } };
  expect(await sync()).toMatchObject([{ workspace: "w", plannedBy: "repo/infra", revision }]);
  expect(await readStatus(commit, "muster/plan")).toBe("pending: Planning 1 workspace");

  const started = await start();
  expect(JSON.stringify(started.spec, (_, value) => (typeof value === "bigint" ? 0 : value))).not.toContain(
    hosted.token,
  );
  const id = await finishPlan(started, { changes: [{ address: 'a.b["hunter2"]', action: "create" }] });
  expect(await readStatus(commit, "muster/plan/w")).toBe("success: Planned: 1 to add, 0 to change, 0 to destroy");
  expect(await hosted.listComments(number)).toMatchObject([{ body: expect.stringContaining("`create` `a.b[…]`") }]);

  await admin.jobs.retryJob({ id });
  const retryId = await finishPlan(await start());
  await tf.applyDuePlans();
  for (const planId of [id, retryId]) {
    expect(await planOf(planId)).toMatchObject({ status: PlanStatus.PROPOSED, applyId: "", revision });
    expect(await rig.db.one(sql`select trust from jobs where id = ${planId}`)).toEqual({ trust: "planner" });
    await expect(submitApply(planId)).rejects.toThrow("a pull request's");
    const overriding = { kind: { case: "terraform", value: { planId, overridePolicy: "because" } } };
    await expect(rig.submit(overriding)).rejects.toThrow("a pull request's");
    expect((await tf.call("POST", `runs/run-${planId}/actions/apply`)).error).toContain("a pull request's");
  }
  expect([await tf.awaitingApproval(), await tf.newEvents()]).toEqual([[], []]);
  expect((await tf.workspace()).latestPlan).toBeUndefined();
});

it("keeps a commit's failure when another pull request of it touches nothing, and its link in a backup", async () => {
  const { rig, admin, agent, hosted, sync, readStatus, workspace } = await newFollowers();
  await hosted.push("staging", { "README.md": "Staging" });
  const settings = { pool: "default", repo: { name: "infra", branch: "staging" }, workingDirectory: "other" };
  await admin.terraform.updateWorkspace({ name: "other", settings });
  await sync();
  const commit = await hosted.push("topic", { "w/a.tf": "" });
  await hosted.openPull("topic");
  await sync();
  for (const allocation of await agent.allocations())
    await agent.start(allocation).then(() => agent.finish(allocation, 1));
  await sync();
  await hosted.openPull("topic", { base: "staging" });
  await sync();
  expect(await readStatus(commit, "muster/plan")).toBe("failure: 1 of 1 workspace did not pass: w");

  const parts = [];
  for await (const { chunk } of admin.backups.backup({})) parts.push(chunk);
  await restore(rig.db, Readable.from(parts), true);
  expect((await workspace()).settings.repo).toMatchObject({ name: "infra", branch: "main" });
});

it("supersedes a pull request's plan with each commit, and waits for a go-ahead for each of a fork's", async () => {
  const { admin, hosted, sync, readStatus } = await newFollowers();
  const first = await hosted.push("topic", { "w/a.tf": "" }, { fork: true });
  const number = await hosted.openPull("topic", { fork: true });
  expect(await sync()).toEqual([]);
  await hosted.comment(number, "writer", `/muster allow ${first}`);
  const [{ id }] = await sync();

  const second = await hosted.push("topic", { "w/a.tf": null, "other/a.tf": "" }, { fork: true });
  expect(await sync()).toEqual([]);
  expect((await admin.jobs.getJob({ id })).job.state).toBe(JobState.CANCELED);
  expect(await readStatus(first, "muster/plan/w")).toBe("error: Superseded");
  await hosted.comment(number, "writer", `/muster allow ${second}`);
  expect(await sync()).toMatchObject([{ workspace: "other", revision: { commit: second } }]);
  expect(await hosted.listComments(number).then((all) => all.filter(({ author }) => author !== "writer"))).toHaveLength(
    1,
  );

  const third = await hosted.push("docs", { "README.md": "More" });
  await hosted.openPull("docs");
  await sync();
  expect(await readStatus(third, "muster/plan")).toBe("success: No workspace is touched");
});

it("plans a merge anew, for someone other than its author to apply", async () => {
  const tf = await newFollowers({ requireApproval: true, autoApply: true });
  const { rig, admin, agent, hosted, sync, start, finishPlan, submitApply, planOf, readStatus } = tf;
  const earlierAuthor = await addPerson(rig, "outsider", { role: "operator" });
  await hosted.push("early", { "w/a.tf": "" });
  await hosted.merge(await hosted.openPull("early", { author: "outsider" }));
  await sync();
  const older = await finishPlan(await start());
  const author = await addPerson(rig, "writer", { role: "operator" });
  await hosted.push("topic", { "w/b.tf": "" });
  const number = await hosted.openPull("topic");
  await sync();
  await finishPlan(await start());
  const commit = await hosted.merge(number);
  expect(await sync()).toMatchObject([{ revision: { commit, proposed: false, pullRequest: { number: 2 } } }]);
  const id = await finishPlan(await start());
  await expect(submitApply(older)).rejects.toThrow(`plan ${id} has superseded it`);
  await expect(admin.jobs.retryJob({ id: older })).rejects.toThrow("a newer commit");

  await tf.applyDuePlans();
  expect(await readStatus(commit, "muster/apply/w")).toMatch(/^pending: Waits to be applied/);
  for (const { client } of [author, earlierAuthor])
    await expect(submitApply(id, client)).rejects.toThrow("requires approval");
  await admin.terraform.planBranch({ workspace: "w" });
  await agent.finish((await start()).allocation, 1);
  expect(await readStatus(commit, "muster/apply/w")).toMatch(/^pending: Waits to be applied/);
  await tf.apply(id);
  expect(await planOf(id)).toMatchObject({ status: PlanStatus.APPLIED, approvedBy: "admin" });
  expect(await readStatus(commit, "muster/apply/w")).toMatch(/^success: Applied/);
  expect(await hosted.listComments(2)).toMatchObject([{ body: expect.stringMatching(/for the merge.*Applied/s) }]);
});

it("applies pushes by itself, follows a force push, and plans a branch after another workspace's apply", async () => {
  const tf = await newFollowers({ autoApply: true, after: ["other"] });
  const { rig, agent, hosted, first, sync, listPlanned, start, finishPlan, readStatus } = tf;
  const commit = await hosted.push("main", { "modules/net/main.tf": null, "modules/moved/main.tf": "" });
  expect(await listPlanned()).toEqual(["w"]);
  await finishPlan(await start());
  await tf.applyDuePlans();
  await agent.finish((await start()).allocation, 0);
  expect(await readStatus(commit, "muster/apply/w")).toMatch(/^success: Applied/);

  const forced = await hosted.push("main", { "other/a.tf": "" }, { from: first });
  const plans = await sync();
  expect(plans.map(({ workspace }) => workspace).sort()).toEqual(["other", "w"]);
  await tf.applyDuePlans();
  for (const started of [await start(), await start()]) await finishPlan(started);
  await tf.applyDuePlans();
  expect(await readStatus(forced, "muster/apply/w")).toMatch(/^pending: Waits for earlier workspaces/);
  await tf.apply(plans.find(({ workspace }) => workspace === "other").id);
  await sync();
  await tf.applyDuePlans();
  expect(await agent.allocations()).toEqual([]);

  // The server has yet to hear of this push.
  const last = await hosted.push("main", { "README.md": "More" });
  await fireDueTriggers(rig.context, 60_000);
  expect(await sync()).toEqual([]);
  await rig.db.rows(sql`update run_triggers set retry_at = now()`);
  await fireDueTriggers(rig.context, 60_000);
  expect(await sync()).toMatchObject([{ workspace: "w", afterWorkspace: "other", revision: { commit: last } }]);
});

it("applies a held plan once the workspace before it turns out to have no changes", async () => {
  const { hosted, sync, start, finishPlan, applyDuePlans, planOf } = await newFollowers({
    autoApply: true,
    after: ["other"],
  });
  await hosted.push("main", { "w/a.tf": "", "other/a.tf": "" });
  const { id } = (await sync()).find(({ workspace }) => workspace === "w");
  for (const started of [await start(), await start()]) await finishPlan(started, { hasChanges: started.id === id });
  await sync();
  await applyDuePlans();
  expect((await planOf(id)).status).toBe(PlanStatus.APPLYING);
});

it("says why one workspace was not planned, plans the others, and catches up with the next push", async () => {
  const { agent, hosted, set, start, finishPlan, listPlanned, readStatus } = await newFollowers();
  const commit = await hosted.push("main", { "w/main.tf": null, "other/a.tf": "" });
  expect(await listPlanned()).toEqual(["other"]);
  expect(await readStatus(commit, "muster/apply/w")).toMatch(/^error: Not planned: .* no .tf file/);
  const next = await hosted.push("main", { "README.md": "More" });
  await listPlanned();
  expect(await readStatus(next, "muster/apply/w")).toMatch(/^error: Not planned/);
  await hosted.push("main", { "w/main.tf": "" });
  expect(await listPlanned()).toEqual(["w"]);
  await hosted.push("main", { "README.md": "Still more" });
  expect(await listPlanned()).toEqual([]);
  for (const { allocation } of [await start(), await start()]) await agent.finish(allocation, 1);
  await hosted.push("main", { "README.md": "Again" });
  expect(await listPlanned()).toEqual(["other", "w"]);
  for (const started of [await start(), await start()]) await finishPlan(started);
  await set({ env: { MAKES: "it stale" } });
  await hosted.push("main", { "README.md": "Once more" });
  expect(await listPlanned()).toEqual(["w"]);
});
