import { existsSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { list } from "tar";
import { beforeEach, expect, it } from "vitest";
import { PullRequestState } from "../../../../client/index.js";
import { refusal } from "../../../../model/refusal.js";
import { deferred } from "../../../../model/waiting.js";
import { getTrust } from "../../../../server/base/access/trust.js";
import { actAsRepo } from "../../../../server/features/repos/common/access.js";
import { catchRefusal } from "../../../../server/features/repos/common/failures.js";
import { packCommit } from "../../../../server/features/repos/mirror/archive.js";
import { removeOrphanedMirrors } from "../../../../server/features/repos/mirror/folders.js";
import { runGit } from "../../../../server/features/repos/mirror/local-git.js";
import { dropOtherRefs } from "../../../../server/features/repos/mirror/mirror.js";
import { setStatus } from "../../../../server/features/repos/reports/outbox.js";
import { RepoWorker } from "../../../../server/features/repos/worker.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { needsProgram } from "../../../support/fixtures.js";
import { signEvent } from "../../../support/github.js";
import { addPerson } from "../../../support/people.js";
import { getWorker, settleRepos } from "../../../support/repos.js";
import { newRepoRig } from "./rig.js";

beforeEach((context) => void needsProgram(context, "git"));

it("stores a signed event before it answers, and is the same for one that comes twice, late or never", async () => {
  const { rig, hosted, consumer, webhookUrl, webhookSecret, countEvents, sync } = await newRepoRig();
  const send = async (request, url = webhookUrl) => (await fetch(url, request)).status;
  const [older, newer] = [await hosted.push("main", { a: "" }), await hosted.push("main", { b: "" })];
  const announce = (after: string) =>
    signEvent(webhookSecret, "push", JSON.stringify({ after, more: "x".repeat(1e5) }));
  expect([
    await send(signEvent("another secret", "push", "{}")),
    await send({ ...announce(newer), body: "{}" }),
    await send({ method: "POST", headers: { "x-github-event": "push" }, body: "{}" }),
    await send(announce(newer), `${webhookUrl}%00`),
    await send(signEvent(webhookSecret, "status", "{}")),
  ]).toEqual([401, 401, 401, 404, 202]);
  expect(await countEvents()).toBe(0);
  await settleRepos(rig);
  expect(consumer.heard).toEqual([]);

  for (const [index, commit] of [newer, newer, older].entries()) {
    expect(await send(announce(commit))).toBe(202);
    expect(await countEvents()).toBe(index + 1);
    await settleRepos(rig);
  }
  expect(consumer.heard.splice(0)).toMatchObject([{ commit: newer, paths: ["a", "b"] }]);
  expect(hosted.fetches).toBe(1);

  const unannounced = await hosted.push("main", { a: null });
  expect(await sync()).toMatchObject([{ commit: unannounced, paths: ["a"] }]);
  await rig.admin.repos.updateRepo({ name: "infra", newWebhookSecret: true });
  expect(await send(announce(newer))).toBe(401);
});

it("acts once on each head, and never on an older one, with two leaders", async () => {
  const { rig, hosted, consumer, sync } = await newRepoRig();
  const slow = new RepoWorker(rig.context, new AbortController().signal);
  /** Has the slow leader begin what is due, and stop where `hold` is called, while the other does all there is. */
  async function overtake(arm: (hold: () => Promise<void>) => void, meanwhile: () => Promise<unknown>) {
    const [reached, released] = [deferred(), deferred()];
    let isFirst = true;
    arm(async () => {
      if (!isFirst) return;
      isFirst = false;
      reached.resolve();
      await released.promise;
    });
    await slow.dispatchOnce();
    await reached.promise;
    await meanwhile();
    const heard = await sync();
    released.resolve();
    await slow.settled();
    await settleRepos(rig);
    return [...heard, ...consumer.heard.splice(0)].map(({ commit }) => commit);
  }
  /** Syncs, and delivers nothing. */
  const observe = async () => {
    await rig.db.rows(sql`update repo_deliveries set due_at = now() + interval '1 day'`);
    await rig.admin.repos.syncRepo({ name: "infra" });
    await getWorker(rig).dispatchOnce();
    await getWorker(rig).settled();
  };
  const inPrepare = (hold) => Object.assign(consumer, { onPrepare: hold });

  let commit = await hosted.push("main", { a: "1" });
  await observe();
  expect(await overtake(inPrepare, async () => {})).toEqual([commit]);

  await hosted.push("main", { a: "2" });
  await observe();
  const push = async () => {
    commit = await hosted.push("main", { a: `${commit}` });
    await observe();
  };
  expect(await overtake(inPrepare, push)).toEqual([commit]);

  // This time it has read the branch, and has yet to store what it has read.
  await hosted.push("main", { a: "3" });
  await rig.admin.repos.syncRepo({ name: "infra" });
  const inSync = (hold) => Object.assign(consumer, { follows: () => hold().then(() => true) });
  expect(await overtake(inSync, push)).toEqual([commit]);
});

it("tries a failed delivery again, with all that has changed since, and undoes only a refused part", async () => {
  const { hosted, consumer, repo, sync, show } = await newRepoRig();
  const set = (tx, commit, context) =>
    setStatus(tx, repo.id, commit, { context, state: "success", description: "", path: "" });
  consumer.onWork = async (tx, { head }) => {
    set(tx, head.commit, "lost");
    throw new Error("the store is down");
  };
  const first = await hosted.push("main", { a: "" });
  expect(await sync()).toEqual([]);
  expect((await show()).problem).toBe(`cannot act on branch main at ${first.slice(0, 10)}: the store is down`);

  consumer.onWork = async (tx, { head }) => {
    if (head.commit === first) throw new Error("the store is still down");
    const refuse = async () => {
      set(tx, head.commit, "undone");
      throw refusal("invalid", "kept");
    };
    set(tx, head.commit, await catchRefusal(tx, refuse));
  };
  const second = await hosted.push("main", { b: "" });
  expect(await sync()).toMatchObject([{ commit: second, paths: ["a", "b"] }]);
  expect(Object.keys(await hosted.readStatuses(second))).toEqual(["kept"]);
  expect(await hosted.readStatuses(first)).not.toHaveProperty("lost");
  expect((await show()).problem).toBe("");
});

it("tells of a new base, a closing and a deletion, and fetches nothing that nobody follows", async () => {
  const { rig, hosted, consumer, sync, show } = await newRepoRig();
  const { id } = await addPerson(rig, "writer");
  const base = await hosted.push("elsewhere", { base: "" });
  const commit = await hosted.push("idea", { a: "" }, { fork: true, from: base });
  await hosted.openPull("idea", { fork: true, base: "elsewhere" });
  expect(await sync()).toEqual([]);
  expect([hosted.fetches, hosted.state.statuses, hosted.state.comments]).toEqual([0, [], []]);
  await hosted.editPull(1, { title: "Nul \0 and half \ud800" });
  await sync();
  const title = "Nul \\u0000 and half \ufffd";
  expect((await show()).pullRequests).toMatchObject([{ state: PullRequestState.IGNORED, title }]);
  await hosted.editPull(1, { base: "main" });
  expect(await sync()).toEqual([]);
  expect(hosted.fetches).toBe(0);

  await hosted.push("topic", { a: "" }, { from: commit });
  await hosted.openPull("topic");
  const [, proposed] = await sync();
  expect(proposed).toMatchObject({ paths: ["a", "base"], update: { authorIds: [id] } });
  expect(hosted.fetches).toBe(1);
  consumer.superseded.length = 0;
  await hosted.editPull(2, { base: "elsewhere" });
  expect(await sync()).toEqual([]);
  await hosted.editPull(1, { state: "closed" });
  await hosted.deleteBranch("topic");
  expect(await sync()).toEqual([]);
  expect(consumer.superseded).toEqual(["refs/pull/2/head open", "refs/heads/topic closed", "refs/pull/1/head closed"]);
});

it("gives a commit's very files, from a mirror that is made again when it is lost or damaged", async () => {
  const { rig, hosted, repo, sync } = await newRepoRig();
  const mirror = join(rig.context.settings.mirrorsDir, `${repo.id}.git`);
  symlinkSync("/etc/hosts", join(hosted.work.folder, "out"));
  symlinkSync("dir/é 1.tf", join(hosted.work.folder, "in"));
  const files = { ".gitattributes": "* export-ignore export-subst\n", "dir/é 1.tf": "$Format:%H$\n", empty: "" };
  const commit = await hosted.push("main", files);
  const [{ update }] = await sync();
  const listed = await update.files.listFiles();
  const contents = await update.files.readFiles(["dir/é 1.tf", "empty", "in"].map((path) => listed.get(path)));
  expect(contents.map(String)).toEqual(["$Format:%H$\n", "", "dir/é 1.tf"]);

  const packed = {};
  const archive = await buffer(
    packCommit(
      mirror,
      commit,
      (path) => path !== "README.md",
      () => {},
    ),
  );
  const onReadEntry = (entry) => Object.assign(packed, { [entry.path]: entry.linkpath || entry.size });
  list({ sync: true, onReadEntry }).end(archive);
  expect(packed).toEqual({ ".gitattributes": 29, "dir/": 0, "dir/é 1.tf": 12, empty: 0, in: "dir/é 1.tf" });
  const user = await actAsRepo(rig.db, repo.id, "planner", { pool: "default", workspace: "w" });
  expect([user.name, getTrust(user, "default")]).toEqual(["repo/infra", "planner"]);
  await expect(actAsRepo(rig.db, repo.id, "operator", { pool: "other" })).rejects.toThrow("may not use");
  const stored = await update.files.storeAsInput(rig.context, user, "default");
  expect(stored.omittedLinks).toEqual(["out"]);

  rmSync(mirror, { recursive: true });
  await hosted.push("main", { a: "" });
  const [again] = await sync();
  expect(again.paths).toEqual(["a"]);
  expect(await update.files.storeAsInput(rig.context, user, "default")).toEqual(stored);
  expect(await again.update.files.listChangesSince("1".repeat(40))).toBeUndefined();

  // A git that is killed leaves its lock behind.
  for (const ref of readdirSync(join(mirror, "refs/muster")))
    writeFileSync(join(mirror, "refs/muster", `${ref}.lock`), "");
  await hosted.push("main", { b: "" }, { from: commit });
  expect(await sync()).toMatchObject([{ paths: ["a", "b"] }]);

  await removeOrphanedMirrors(rig.context);
  expect(existsSync(mirror)).toBe(true);
  await rig.admin.repos.deleteRepo({ name: "infra" });
  await removeOrphanedMirrors(rig.context);
  expect(existsSync(mirror)).toBe(false);
});

it("comes back from a backup, and sets nothing off for what was pushed since", async () => {
  const { rig, hosted, sync } = await newRepoRig();
  const chunks = [];
  for await (const { chunk } of rig.admin.backups.backup({})) chunks.push({ chunk, replace: true });
  await hosted.push("main", { a: "" });
  expect(await sync()).toHaveLength(1);
  await rig.admin.repos.deleteRepo({ name: "infra" });
  await rig.admin.backups.restore(
    (async function* () {
      yield* chunks;
    })(),
  );
  expect(await sync()).toEqual([]);
  await hosted.push("main", { b: "" });
  expect(await sync()).toMatchObject([{ paths: ["b"] }]);
});

it("is changed only by an admin of all its pools, and not from under what uses it", async () => {
  const { rig, hosted, consumer, repo, show } = await newRepoRig();
  const { repos, pools, tokens } = rig.admin;
  await pools.createPool({ name: "prod" });
  await repos.updateRepo({ name: "infra", pools: ["default", "prod"] });
  consumer.uses = [{ pool: "prod", workspace: "w", description: "workspace w" }];
  const partial = (await rig.user("admin", ["default"])).repos;
  expect((await partial.getRepo({ name: "infra" })).repo).toMatchObject({ pools: ["default"], usedBy: [] });
  const calls = { updateRepo: {}, deleteRepo: {}, allowPullRequest: { number: 1, commit: "1".repeat(40) } };
  for (const [call, more] of Object.entries(calls))
    await expect(partial[call]({ name: "infra", ...more })).rejects.toThrow("in each pool of repository infra");
  await expect(repos.updateRepo({ name: "infra", pools: ["default"] })).rejects.toThrow("used by workspace w");
  await expect(repos.deleteRepo({ name: "infra" })).rejects.toThrow("used by workspace w");
  await expect(tokens.revokeToken({ id: repo.id })).rejects.toThrow("no token has");

  hosted.url += "-renamed";
  await repos.updateRepo({ name: "infra", url: hosted.url });
  expect(await show()).toMatchObject({ url: hosted.url, pools: ["default", "prod"], usedBy: ["workspace w"] });
  hosted.state.id++;
  await expect(repos.updateRepo({ name: "infra", url: hosted.url })).rejects.toThrow("is another repository");
  await expect(repos.updateRepo({ name: "infra", token: "two\nlines" })).rejects.toThrow("give the access token alone");
  consumer.uses = [];
  await repos.deleteRepo({ name: "infra" });
  const { entries } = await rig.admin.audit.listAuditEntries({ search: "repo." });
  expect(entries.map(({ action, detail }) => `${action} ${detail}`).reverse()).toEqual([
    `repo.create ${repo.url}, as bot`,
    "repo.set pools default prod",
    `repo.set url ${hosted.url}`,
    `repo.delete ${hosted.url}`,
  ]);
});

it("leaves no commit pending that nothing waits for, and no pull request behind one with unreadable comments", async () => {
  const { hosted, sync, show } = await newRepoRig();
  const readStatus = async (commit: string) => (await hosted.readStatuses(commit))["muster/go-ahead"].state;
  const [adopted, dropped] = [
    await hosted.push("a", { a: "" }, { fork: true }),
    await hosted.push("b", { b: "" }, { fork: true }),
  ];
  for (const branch of ["a", "b"]) await hosted.openPull(branch, { fork: true });
  await sync();
  expect([await readStatus(adopted), await readStatus(dropped)]).toEqual(["pending", "pending"]);

  hosted.override = ({ method, url }, response) => method === "GET" && url.includes("/issues/1/") && response.destroy();
  hosted.work.git("update-ref", "refs/heads/own", adopted);
  await hosted.openPull("own");
  await hosted.editPull(2, { state: "closed" });
  expect((await sync()).map(({ ref }) => ref)).toEqual(["refs/heads/own", "refs/pull/3/head"]);
  expect([await readStatus(adopted), await readStatus(dropped)]).toEqual(["success", "success"]);
  expect((await show()).problem).toBe("");
});

it("says on a commit that it cannot be acted on, and knows its default branch and authors without the API", async () => {
  const { rig, hosted, consumer, repo, sync } = await newRepoRig();
  const { id } = await addPerson(rig, "ana");
  await rig.db.rows(sql`update people set email = 'Ana@example.com'`);
  await hosted.push("topic", { a: "" }, { fork: true });
  hosted.work.git("commit", "--quiet", "--amend", "--no-edit", "--author=Ana <ana@example.com>");
  hosted.work.git("update-ref", "refs/forks/topic", "HEAD");
  const commit = await hosted.merge(await hosted.openPull("topic", { fork: true }));
  hosted.work.git("branch", "trunk", "main");
  hosted.work.git("symbolic-ref", "HEAD", "refs/heads/trunk");
  hosted.override = ({ url }, response) => url.includes("/commits/") && response.writeHead(500).end();
  consumer.follows = async (_db, { defaultBranch }, { branch }) => branch === defaultBranch;
  consumer.onPrepare = () => Promise.reject(refusal("invalid", "it is too large"));
  expect(await sync()).toEqual([]);
  const readStatus = async () => (await hosted.readStatuses(commit))["muster/server/test"];
  expect(await readStatus()).toMatchObject({ state: "error", description: "it is too large" });

  consumer.onPrepare = async () => {};
  const [{ update }] = await sync();
  expect(update).toMatchObject({ head: { branch: "trunk" }, authorIds: [id] });
  expect(await readStatus()).toMatchObject({ state: "success" });
  hosted.override = (_request, response) => response.writeHead(502).end();
  await expect(update.files.listChangesSince("1".repeat(40))).rejects.toThrow("502");

  const mirror = join(rig.context.settings.mirrorsDir, `${repo.id}.git`);
  const countRefs = async () => (await runGit(mirror, ["for-each-ref"])).toString().split("\n").length - 1;
  await dropOtherRefs(mirror, ["refs/heads/trunk"]);
  expect(await countRefs()).toBe(1);
  await dropOtherRefs(mirror, []);
  expect(await countRefs()).toBe(0);
});
