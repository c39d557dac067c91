import { createClient } from "@connectrpc/connect";
import { decodeJwt } from "jose";
import { expect, it, type TestContext, vi } from "vitest";
import { IdentityService, JobState } from "../../../../client/index.js";
import { Confinement } from "../../../../proto/gen/muster/v1/agent_service_pb.js";
import { RepoWorker } from "../../../../server/features/repos/worker.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { all } from "../../../support/files.js";
import { needsProgram } from "../../../support/fixtures.js";
import { newRig, verdictOn } from "../../../support/protocol.js";
import { addRepo, newGitHub, settleRepos, syncRepos } from "../../../support/repos.js";

const FILE = "jobs:\n  test: {run: make, identity: TOKEN=sts}\n";
const SETTINGS = { file: "muster.yaml", onPush: true, audiences: ["sts"] };

const ON_PULLS = { onPush: false, onPullRequest: true };

async function newTriggerRig(context: TestContext) {
  needsProgram(context, "git");
  const rig = await newRig({ publicUrl: "https://muster.example" });
  const hosted = await newGitHub(rig.lab);
  await hosted.push("main", { "muster.yaml": FILE });
  await addRepo(rig, hosted);
  const setTrigger = (changes = {}, name = "ci", { triggers } = rig.admin) =>
    triggers.setTrigger({ repo: "infra", name, settings: { ...SETTINGS, ...changes } });
  return {
    rig,
    hosted,
    setTrigger,
    listPipelines: async () => (await rig.db.rows(sql`select 1 from pipelines`)).length,
    async readStatus(commit: string, occasion: string) {
      await rig.schedule();
      await settleRepos(rig);
      return (await hosted.readStatuses(commit))[`muster/ci/${occasion}`];
    },
    async readSubject({ jobToken }) {
      const { token } = await createClient(IdentityService, rig.transportFor(jobToken)).issueIdentity({
        audience: "sts",
      });
      return decodeJwt(token).sub;
    },
  };
}

it("runs a push once, reports it, and lets a retry take over its status", async (context) => {
  const { rig, hosted, setTrigger, listPipelines, readStatus, readSubject } = await newTriggerRig(context);
  expect((await setTrigger()).warning).toBe("");
  const commit = await hosted.push("main", { a: "1" });
  // The first try dies after it has stored the jobs, and then several replicas race.
  const [consumer] = (await rig.context.loadHeadConsumers()).filter(({ name }) => name === "triggers");
  const { prepare } = consumer;
  vi.spyOn(consumer, "prepare").mockImplementationOnce(async (...given) => {
    const work = await prepare(...given);
    return (tx) => work(tx).then(() => Promise.reject(new Error("a crash")));
  });
  await syncRepos(rig);
  expect(await listPipelines()).toBe(0);
  await rig.db.rows(sql`update repo_deliveries set due_at = now()`);
  const replicas = [1, 2].map(() => new RepoWorker(rig.context, new AbortController().signal));
  await Promise.all(replicas.map((worker) => worker.dispatchOnce().then(() => worker.settled())));
  await syncRepos(rig);
  expect(await listPipelines()).toBe(1);

  const { state, url } = await readStatus(commit, "push/main");
  const id = url.replace("https://muster.example/pipelines/", "");
  expect([state, (await rig.job(id)).name]).toEqual(["pending", "infra main: ci"]);
  const agent = await rig.agent();
  const { allocation, grant } = await agent.take();
  expect(grant).toMatchObject({ confinement: Confinement.ISOLATED, spec: { revision: { commit, proposed: false } } });
  expect(await readSubject(grant)).toBe("pool:default:repo:infra:branch:main:phase:push");
  await agent.finish(allocation, 1);
  expect(await readStatus(commit, "push/main")).toMatchObject({ state: "failure", description: "Failed: test" });
  expect((await rig.admin.triggers.listTriggers({})).triggers).toMatchObject([{ lastRun: { state: JobState.FAILED } }]);

  const { job: retry } = await rig.admin.jobs.retryJob({ id });
  await agent.finish((await agent.take()).allocation, 0);
  expect(await readStatus(commit, "push/main")).toMatchObject({ state: "success", url: url.replace(id, retry.id) });
  await expect(rig.submit({ revision: grant.spec.revision })).rejects.toThrow("only a repository's trigger");
});

it("runs a fork's pull request after a go-ahead, untrusted, and cancels it for a newer commit", async (context) => {
  const { rig, hosted, setTrigger, listPipelines, readStatus, readSubject } = await newTriggerRig(context);
  await setTrigger({ branches: ["main"] }, "pushes");
  await setTrigger(ON_PULLS);
  const first = await hosted.push("fix", { a: "1" }, { fork: true, from: "main" });
  const number = await hosted.openPull("fix", { fork: true });
  await hosted.push("unfollowed", { a: "1" }, { from: "main" });
  await syncRepos(rig);
  expect(await listPipelines()).toBe(0);
  await rig.admin.repos.allowPullRequest({ name: "infra", number, commit: first });
  await syncRepos(rig);

  const agent = await rig.agent();
  const failed = await agent.take();
  await agent.finish(failed.allocation, 1);
  await rig.schedule();
  await rig.admin.jobs.retryJob({ id: failed.allocation.jobId });
  const retried = await agent.take();
  expect([failed, retried].map(({ grant }) => grant.confinement)).toEqual([Confinement.STRICT, Confinement.STRICT]);
  expect(await readSubject(retried.grant)).toBe("pool:default:repo:infra:phase:pull-request");
  expect(await readStatus(first, "pull-request")).toMatchObject({ state: "pending", description: "Running" });

  const second = await hosted.push(
    "fix",
    { "muster.yaml": "jobs:\n  '@all': {run: make, secret: aws}\n" },
    { fork: true },
  );
  await syncRepos(rig);
  expect((await rig.job(retried.allocation.jobId)).cancelRequested).toBe(true);
  await rig.admin.repos.allowPullRequest({ name: "infra", number, commit: second });
  await syncRepos(rig);
  const problem = expect.stringMatching(/^muster.yaml:2: job `@all` asks for secret "aws"/);
  expect(await readStatus(second, "pull-request")).toMatchObject({ state: "failure", description: problem });
  expect((await rig.admin.triggers.listTriggers({})).triggers).toMatchObject([
    { lastRun: { commit: second, problem } },
    { name: "pushes" },
  ]);
  const comments = await hosted.listComments(number);
  expect(comments).toMatchObject([{ body: expect.stringMatching(/Did not run: `` muster.yaml:2: (?!.*@all)/) }]);
  expect(await listPipelines()).toBe(2);
});

it("keeps a status when a second pull request at its commit is closed, and says nothing old after a restore", async (context) => {
  const { rig, hosted, setTrigger, readStatus } = await newTriggerRig(context);
  await setTrigger(ON_PULLS);
  await hosted.push("next", { b: "1" });
  const commit = await hosted.push("fix", { a: "1" });
  await hosted.openPull("fix");
  await syncRepos(rig);
  const before = await readStatus(commit, "pull-request");
  // The first of these runs, and the second is refused its identity.
  for (const base of ["main", "next"]) {
    const duplicate = await hosted.openPull("fix", { base });
    await syncRepos(rig);
    expect((await readStatus(commit, "pull-request")).url).not.toBe(before.url);
    await hosted.editPull(duplicate, { state: "closed" });
    await syncRepos(rig);
    expect(await readStatus(commit, "pull-request")).toEqual(before);
  }
  expect(await rig.db.rows(sql`select 1 from jobs where demand ->> 'userId' like '%/untrusted'`)).toHaveLength(2);

  const backup = await all(rig.admin.backups.backup({}));
  await rig.admin.backups.restore(
    (async function* () {
      for (const { chunk } of backup) yield { chunk, replace: true };
    })(),
  );
  await rig.admin.jobs.cancelJobs({ ids: [before.url.split("/").at(-1)] });
  expect(await readStatus(commit, "pull-request")).toEqual(before);
});

it("fails only the status of a trigger that cannot run, and reports a run that outlasts its trigger", async (context) => {
  const { rig, hosted, setTrigger, readStatus } = await newTriggerRig(context);
  await setTrigger();
  expect((await setTrigger({ file: "./gone.yaml" }, "")).warning).toBe(
    'on branch main, this commit has no file "gone.yaml"',
  );
  await setTrigger({ file: "urgent.yaml" }, "a");
  const commit = await hosted.push("main", { "urgent.yaml": "jobs: {x: {run: make, priority: 1000000}}" });
  await syncRepos(rig);
  expect(await hosted.readStatuses(commit)).toMatchObject({
    "muster/gone.yaml/push/main": { state: "failure", url: "https://muster.example/repos/infra" },
    "muster/a/push/main": {
      state: "failure",
      description: expect.stringContaining("only an admin may give a priority"),
    },
    "muster/ci/push/main": { state: "pending" },
  });
  await expect(rig.admin.repos.deleteRepo({ name: "infra" })).rejects.toThrow("trigger ci");

  await rig.admin.triggers.deleteTrigger({ repo: "infra", name: "ci" });
  const id = (await readStatus(commit, "push/main")).url.split("/").at(-1);
  expect((await rig.admin.jobs.cancelJobs({ ids: [id] })).jobs[0].state).toBe(JobState.CANCELED);
  expect(await readStatus(commit, "push/main")).toMatchObject({ state: "error", description: "Canceled" });
});

it("refuses settings that cannot work, and a trigger in another team's pool", async (context) => {
  const { rig, setTrigger } = await newTriggerRig(context);
  for (const name of ["prod", "unconnected"]) await rig.admin.pools.createPool({ name });
  await rig.admin.repos.updateRepo({ name: "infra", pools: ["default", "prod"] });
  const refusals = {
    'has no branch "mian"': { branches: ["main", "mian"] },
    "from the repository's root": { file: "a/../../muster.yaml" },
    'has no secret "npm"': { secrets: ["npm"] },
    "may not use repository infra": { pools: ["unconnected"] },
    "every pull request would get": { onPullRequest: true },
    "or on both": { onPush: false, onPullRequest: false },
  };
  for (const [cause, changes] of Object.entries(refusals)) await expect(setTrigger(changes)).rejects.toThrow(cause);

  await setTrigger({ pools: ["prod"] });
  const operator = await rig.user("operator", ["default"]);
  expect(await verdictOn(setTrigger({ pools: ["prod"] }, "mine", operator))).toBe("forbidden");
  expect(await verdictOn(setTrigger({}, "ci", operator))).toBe("already_exists");
  expect(await verdictOn(operator.triggers.deleteTrigger({ repo: "infra", name: "ci" }))).toBe("not_found");
  await setTrigger({}, "mine", operator);
  expect((await operator.triggers.listTriggers({})).triggers).toMatchObject([{ name: "mine" }]);
  await rig.admin.triggers.deleteTrigger({ repo: "infra", name: "mine" });
  const { entries } = await rig.admin.audit.listAuditEntries({ search: "trigger." });
  expect(entries.map(({ action }) => action)).toEqual(["trigger.delete", "trigger.set", "trigger.set"]);
});
