// One suite for every forge: a real Gitea, and the stand-in for GitHub.
import { afterAll, describe, expect, it } from "vitest";
import { PullRequestState } from "../../../../client/index.js";
import { createForge } from "../../../../server/features/repos/forges/registry.js";
import { refreshComment, setStatus } from "../../../../server/features/repos/reports/outbox.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { needsProgram } from "../../../support/fixtures.js";
import { type Gitea, needsGitea } from "../../../support/gitea.js";
import { Lab } from "../../../support/lab.js";
import { newRig } from "../../../support/protocol.js";
import { addRepo, newGitea, newGitHub, settleRepos, startForgeGitea } from "../../../support/repos.js";
import { until } from "../../../support/until.js";
import { newRepoRig } from "./rig.js";

let shared: { lab: Lab; gitea: Promise<Gitea> } | undefined;
afterAll(() => shared?.lab.close());

const HOSTS = {
  GitHub(context, lab: Lab) {
    needsProgram(context, "git");
    return newGitHub(lab);
  },
  async Gitea(context, lab: Lab) {
    needsGitea(context);
    if (!shared) {
      const own = new Lab();
      shared = { lab: own, gitea: startForgeGitea(own) };
    }
    return newGitea(lab, await shared.gitea);
  },
};

describe.each(Object.entries(HOSTS))("%s", (_name, host) => {
  it("follows a pull request from its first commit to its merge, with statuses and one comment", async (context) => {
    const { rig, hosted, consumer, repo, sync, show, ...world } = await newRepoRig((lab) => host(context, lab));
    expect(repo).toMatchObject({ account: "bot", defaultBranch: "main", url: hosted.url });
    expect(await sync()).toEqual([]);

    // No poll is made here, so only the forge's own signed event can have led to the sync.
    await hosted.addWebhook(world.webhookUrl, world.webhookSecret);
    const first = await hosted.push("topic", { "a/main.tf": "1" });
    await until("the event is stored", world.countEvents);
    await settleRepos(rig);
    expect(consumer.heard.splice(0)).toMatchObject([{ ref: "refs/heads/topic", commit: first, paths: undefined }]);

    const status = { context: "muster/plan/a", state: "pending", description: `🚀${"x".repeat(200)}`, path: "plans/1" };
    consumer.onWork = async (tx, { head }) => head.pull && setStatus(tx, repo.id, head.commit, status);
    consumer.section = "First";
    await hosted.push("main", { "b/main.tf": "1" });
    const number = await hosted.openPull("topic", { title: "Add a" });
    const [pushed, proposed] = await sync();
    expect(pushed).toMatchObject({ ref: "refs/heads/main", paths: ["b/main.tf"] });
    expect(proposed).toMatchObject({ ref: `refs/pull/${number}/head`, commit: first, paths: ["a/main.tf"] });
    const pullRequest = { number, title: "Add a", author: "writer", url: expect.stringMatching(`/pulls?/${number}$`) };
    expect(proposed.update.revision).toMatchObject({ branch: "main", author: "Test", proposed: true, pullRequest });
    expect(await hosted.readStatuses(first)).toEqual({
      "muster/plan/a": { state: "pending", description: `?${"x".repeat(138)}…`, url: "https://muster.example/plans/1" },
    });
    const [comment] = await hosted.listComments(number);
    expect(comment).toMatchObject({ author: "bot", body: expect.stringMatching(/First$/) });

    // The comment is found again if its ID is lost, and a copy that someone else has made is left alone.
    const rewrite = async (section: string) => {
      consumer.section = section;
      await rig.db.transaction(async (tx) => refreshComment(tx, repo.id, proposed.ref));
      await sync();
      return (await hosted.listComments(number)).map(({ author, body }) => `${author} ${body.split("\n").at(-1)}`);
    };
    await hosted.comment(number, "outsider", comment.body);
    expect(await rewrite("Second")).toEqual(["bot Second", "outsider First"]);
    await rig.db.rows(sql`update repo_comments set comment_id = null`);
    expect(await rewrite("Third")).toEqual(["bot Third", "outsider First"]);
    await hosted.deleteComment(comment.id);
    expect(await rewrite("Fourth")).toEqual(["outsider First", "bot Fourth"]);

    const merged = await hosted.merge(number);
    const [merge, ...others] = await sync();
    expect(merge).toMatchObject({ ref: "refs/heads/main", commit: merged, paths: ["a/main.tf"] });
    expect(merge.update.revision).toMatchObject({ author: "Test", proposed: false, pullRequest });
    expect(others).toEqual([]);
    expect(consumer.superseded.at(-1)).toBe(`${proposed.ref} merged`);
    expect(await show()).toMatchObject({ problem: "", pendingReports: 0, pullRequests: [] });
  });

  it("runs a fork's or a reader's pull request only at a commit that a maintainer has allowed", async (context) => {
    const { rig, hosted, consumer, sync, show } = await newRepoRig((lab) => host(context, lab));
    const first = await hosted.push("idea", { "a.tf": "1" }, { fork: true });
    const fork = await hosted.openPull("idea", { fork: true });
    await hosted.push("draft", { "b.tf": "1" });
    const byReader = await hosted.openPull("draft", { author: "outsider" });
    expect((await sync()).map(({ ref }) => ref)).toEqual(["refs/heads/draft"]);
    expect((await show()).pullRequests).toMatchObject([
      { number: byReader, fork: false, state: PullRequestState.WAITING },
      { number: fork, fork: true, state: PullRequestState.WAITING },
    ]);
    expect((await hosted.readStatuses(first))["muster/go-ahead"].state).toBe("pending");
    const [{ body }] = await hosted.listComments(fork);
    expect(body).toContain(`/muster allow ${first}`);

    await hosted.comment(fork, "bot", `/muster allow ${first}`);
    await hosted.comment(fork, "writer", "Looks odd.");
    const writtenIn = Math.floor(Date.now() / 1000);
    await until("the forge's clock has moved on", () => Date.now() >= 1000 * (writtenIn + 1));
    const forge = createForge(hosted, { token: hosted.token, signal: new AbortController().signal });
    await forge.updateComment((await hosted.listComments(fork)).at(-1).id, `/muster allow ${first}`);
    await hosted.comment(fork, "outsider", `/muster allow ${first}`);
    await hosted.comment(fork, "writer", `/muster allow ${first.slice(0, 12)}`);
    await hosted.comment(fork, "writer", `> /muster allow ${first}\n\nNot before it is reviewed.`);
    expect(await sync()).toEqual([]);
    await hosted.comment(fork, "writer", ` /muster allow ${first}\r\n`);
    expect(await sync()).toMatchObject([{ commit: first, paths: ["a.tf"] }]);
    expect((await hosted.readStatuses(first))["muster/go-ahead"]).toMatchObject({ description: "Allowed by writer" });
    expect((await hosted.listComments(fork))[0].body).not.toContain("go-ahead");

    const second = await hosted.push("idea", { "a.tf": "2" }, { fork: true });
    expect(await sync()).toEqual([]);
    expect(consumer.superseded.at(-1)).toBe(`refs/pull/${fork}/head waiting`);
    const allow = (commit: string) => rig.admin.repos.allowPullRequest({ name: "infra", number: fork, commit });
    await expect(allow(first)).rejects.toThrow(`is at ${second}`);
    await allow(second);
    expect(await sync()).toMatchObject([{ commit: second }]);
    const { entries } = await rig.admin.audit.listAuditEntries({ search: "repo.allow" });
    expect(entries.map(({ actor, detail }) => `${actor}: ${detail}`)).toEqual([
      `admin: pull request ${fork} at ${second.slice(0, 10)}`,
      `(server): pull request ${fork} at ${first.slice(0, 10)}, by a comment of writer`,
    ]);

    // Neither kind of go-ahead holds for another branch.
    await hosted.comment(fork, "writer", `/muster allow ${second}`);
    await hosted.editPull(fork, { base: "draft" });
    expect(await sync()).toEqual([]);
    expect((await hosted.readStatuses(second))["muster/go-ahead"].state).toBe("pending");
    await until("a later comment has allowed it", async () => {
      await hosted.comment(fork, "writer", `/muster allow ${second}`);
      return (await sync()).length === 1;
    });
  });

  it("refuses a wrong URL or token when it is set, and reads every page of a list", async (context) => {
    const rig = await newRig();
    const hosted = await host(context, rig.lab);
    await expect(addRepo(rig, hosted, { token: "wrong" })).rejects.toThrow("does not accept the token");
    await expect(addRepo(rig, hosted, { url: `${hosted.url}-typo` })).rejects.toThrow("was not found");
    const other = { ...hosted, forge: hosted.forge === "gitea" ? "github" : "gitea" };
    await expect(addRepo(rig, other)).rejects.toThrow(/the server cannot use .*(--forge|kind of forge)/);
    await addRepo(rig, hosted, { url: ` ${hosted.url}.git/`, token: `\ufeff${hosted.token}\r\n` });
    expect(await hosted.readStatuses(hosted.work.git("rev-parse", "main"))).toEqual({});

    for (const branch of ["a", "b"]) {
      await hosted.push(branch, { [branch]: "" });
      await hosted.openPull(branch);
    }
    const forge = createForge(hosted, { token: hosted.token, signal: new AbortController().signal });
    Object.assign(forge, { pageSize: { limit: 1, per_page: 1 } });
    expect((await forge.listOpenPulls()).map(({ number }) => number).sort()).toEqual([1, 2]);
    expect(await forge.findPull(9)).toBeUndefined();
    const accounts = ["writer", "bot", "outsider", "nobody"];
    expect(await Promise.all(accounts.map((name) => forge.canWrite(name)))).toEqual([true, true, false, false]);
  });
});

it("names what a Gitea token lacks, and takes a pull request that has no branch for a fork's", async (context) => {
  const { rig, hosted, sync, show } = await newRepoRig((lab) => HOSTS.Gitea(context, lab));
  const { gitea, work } = hosted;
  const setToken = async (user: string, scopes: string) =>
    rig.admin.repos.updateRepo({ name: "infra", token: await gitea.createToken(user, scopes.split(" ")) });
  await expect(setToken("bot", "write:repository write:issue")).rejects.toThrow("lacks the scope read:user");
  await expect(setToken("bot", "read:user read:repository write:issue")).rejects.toThrow("scope write:repository");
  await expect(setToken("bot", "read:user write:repository read:issue")).rejects.toThrow("scope write:issue");
  await expect(setToken("bot", "read:user write:repository write:issue")).rejects.toThrow('who is in team "writers"');
  await expect(setToken("writer", "all")).rejects.toThrow("writer is not an admin of it");

  // A team that may only read gives no write access, and a person's own repository has no teams.
  const readers = await gitea.api("POST /orgs/acme/teams", { name: "readers", units_map: { "repo.code": "read" } });
  await gitea.api(`PUT /teams/${readers.id}/members/outsider`);
  await gitea.api(`PUT ${hosted.path}/teams/readers`);
  const options = { token: hosted.token, signal: new AbortController().signal };
  expect(await createForge(hosted, options).canWrite("outsider")).toBe(false);
  await gitea.createRepository("bot", "empty");
  await addRepo(rig, { ...hosted, url: `${gitea.url}/bot/empty` }, { name: "empty" });

  const login = `//writer:${await gitea.createToken("writer")}@`;
  work.git("push", "--quiet", `${hosted.url.replace("//", login)}.git`, `${work.commit({ a: "" })}:refs/for/main/idea`);
  expect(await sync()).toEqual([]);
  expect((await show()).pullRequests).toMatchObject([{ fork: true, state: PullRequestState.WAITING }]);
});
