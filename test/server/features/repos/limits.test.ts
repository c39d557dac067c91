// How the server behaves when a forge is throttled, down or elsewhere. Only the stand-in for GitHub can be made so.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeEach, expect, it, vi } from "vitest";
import { ConcernKind } from "../../../../client/index.js";
import { deferred } from "../../../../model/waiting.js";
import { RateLimitError } from "../../../../server/features/repos/forges/forge.js";
import { createForge } from "../../../../server/features/repos/forges/registry.js";
import { setStatus } from "../../../../server/features/repos/reports/outbox.js";
import { RepoWorker } from "../../../../server/features/repos/worker.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { needsProgram, newLab } from "../../../support/fixtures.js";
import { addRepo, getWorker, newGitHub } from "../../../support/repos.js";
import { until } from "../../../support/until.js";
import { newRepoRig } from "./rig.js";

beforeEach((context) => void needsProgram(context, "git"));

const isApi = (request) => request.url.startsWith("/api/");
const connect = (hosted, more = {}) =>
  createForge(hosted, { token: hosted.token, signal: new AbortController().signal, ...more });

it("waits as long as each kind of rate limit asks, by the forge's own clock", async () => {
  const hosted = await newGitHub(newLab());
  const date = new Date(1_000_000_000_000).toUTCString();
  const usedUp = { date, "x-ratelimit-remaining": "0", "x-ratelimit-reset": "1000000900" };
  const cases = [
    [403, usedUp, "API rate limit exceeded", 900],
    [429, { "retry-after": "120" }, "", 120],
    [403, { "retry-after": "30", "x-ratelimit-remaining": "12" }, "secondary rate limit", 30],
    [403, {}, "You have exceeded a secondary rate limit", 60],
    [200, usedUp, "", 900],
  ];
  for (const [status, headers, message, seconds] of cases) {
    let calls = 0;
    hosted.override = (_request, response) =>
      ++calls && response.writeHead(status, headers).end(JSON.stringify(status === 200 ? [] : { message }));
    const [forge, start] = [connect(hosted), Date.now()];
    expect(await forge.listOpenPulls().catch(() => "refused")).toEqual(status === 200 ? [] : "refused");
    const error = await forge.canWrite("writer").catch((thrown) => thrown);
    expect(error).toBeInstanceOf(RateLimitError);
    expect(error.until - seconds * 1000).toSatisfy((from: number) => from >= start && from <= Date.now());
    expect(calls).toBe(1);
    vi.spyOn(Date, "now").mockReturnValueOnce(error.until.getTime());
    await forge.canWrite("writer").catch(() => {});
    expect(calls).toBe(2);
  }
});

it("asks only for what has changed, and still sees a list outgrow a full page", async () => {
  const hosted = await newGitHub(newLab());
  await hosted.push("topic", { a: "" });
  const number = await hosted.openPull("topic");
  const forge = connect(hosted);
  expect([await forge.listOpenPulls(), await forge.listOpenPulls()]).toMatchObject([[{ number }], [{ number }]]);
  expect(hosted.calls).toEqual(["GET /pulls 200", "GET /pulls 304"]);
  for (let count = 0; count < 100; count++) await hosted.comment(number, "writer", "Hello");
  expect(await forge.listComments(number)).toHaveLength(100);
  await hosted.comment(number, "writer", "Hello");
  expect(await forge.listComments(number)).toHaveLength(101);

  hosted.override = () => true;
  await expect(connect(hosted, { limitMs: 20 }).listOpenPulls()).rejects.toThrow("did not answer in 20ms");
});

it("names what a GitHub token lacks", async () => {
  const hosted = await newGitHub(newLab());
  const inspect = () => connect(hosted).inspect();
  for (const scopes of ["", "gist, read:org", "public_repo"]) {
    hosted.headers = { "x-oauth-scopes": scopes };
    await expect(inspect()).rejects.toThrow("lacks the scope repo");
  }
  hosted.headers = { "x-oauth-scopes": "gist, repo" };
  expect(await inspect()).toMatchObject({ account: "bot" });
  hosted.headers = {};
  hosted.state.writes = ["pulls"];
  await expect(inspect()).rejects.toThrow("Commit statuses: read and write");
  hosted.state.writes = ["statuses"];
  await expect(inspect()).rejects.toThrow("Pull requests: read and write");
  hosted.state.permissions.bot = "read";
  await expect(inspect()).rejects.toThrow("bot has no write access");
});

it("acts on pushes while the API is throttled, and a new leader waits too", async () => {
  const { rig, hosted, consumer, repo, sync, show } = await newRepoRig();
  let calls = 0;
  hosted.override = (request, response) =>
    isApi(request) && ++calls && response.writeHead(429, { "retry-after": "600" }).end("{}");
  const status = { context: "c", state: "success", description: "", path: "" };
  consumer.onWork = async (tx, { head }) => setStatus(tx, repo.id, head.commit, status);
  await sync();
  const commit = await hosted.push("main", { a: "" });
  await rig.admin.repos.syncRepo({ name: "infra" });
  const leader = new RepoWorker(rig.context, new AbortController().signal);
  while (await leader.dispatchOnce()) await leader.settled();
  expect(consumer.heard).toMatchObject([{ commit }]);
  expect(calls).toBe(1);
  expect(await show()).toMatchObject({ pendingReports: 1, problem: expect.stringContaining("rate limit") });

  hosted.override = undefined;
  hosted.token = "ghp_another";
  await rig.admin.repos.updateRepo({ name: "infra", token: hosted.token });
  await sync();
  expect(await hosted.readStatuses(commit)).toMatchObject({ c: { state: "success" } });
  expect(await show()).toMatchObject({ pendingReports: 0, problem: "" });
});

it("keeps reports through an outage, and ends with the latest", async () => {
  const { rig, hosted, repo, sync, show } = await newRepoRig();
  const commit = hosted.work.git("rev-parse", "main");
  const set = (state: string, on = commit) =>
    rig.db.transaction(async (tx) => setStatus(tx, repo.id, on, { context: "c", state, description: "", path: "" }));
  hosted.override = (_request, response) => response.writeHead(502).end(`<h1>${hosted.token}</h1>`);
  await set("pending");
  await sync();
  const problem = `cannot read ${hosted.url}: it answered with HTTP status 502`;
  expect(await show()).toMatchObject({ pendingReports: 1, problem });
  const listConcerns = async () => (await rig.admin.activity.listConcerns({})).concerns;
  expect(await listConcerns()).toEqual([]);
  await rig.db.rows(sql`update repos set failing_since = now() - interval '5 minutes'`);
  expect(await listConcerns()).toMatchObject([{ kind: ConcernKind.REPO_FAILING, name: "infra", reason: problem }]);

  // The status changes while the earlier one is on its way, and one for a commit that has gone holds up nothing.
  await set("pending", "1".repeat(40));
  hosted.override = async ({ url }) => void (url.endsWith(commit) && (await set("success")));
  await sync();
  expect(hosted.state.statuses.map(({ state }) => state)).toEqual(["pending", "success"]);
  expect(await show()).toMatchObject({ pendingReports: 0, problem: "" });
  expect(await listConcerns()).toEqual([]);
});

it("delays no other repository for a forge that hangs", async () => {
  const { rig, hosted, consumer } = await newRepoRig();
  const hanging = await newGitHub(rig.lab);
  await addRepo(rig, hanging, { name: "hanging" });
  const reached = deferred();
  hanging.override = () => {
    reached.resolve();
    return true;
  };
  await rig.admin.repos.syncRepo({ name: "hanging" });
  await getWorker(rig).dispatchOnce();
  await reached.promise;
  const commit = await hosted.push("main", { a: "" });
  await rig.admin.repos.syncRepo({ name: "infra" });
  await until("the push is heard", () =>
    getWorker(rig)
      .dispatchOnce()
      .then(() => consumer.heard.length > 0),
  );
  expect(consumer.heard).toMatchObject([{ commit }]);
  expect((await rig.admin.repos.getRepo({ name: "hanging" })).repo.problem).toBe("");
});

it("keeps the token out of rows, files and command lines, and from any other host", async () => {
  const { rig, hosted, repo, webhookSecret, sync, show } = await newRepoRig();
  const commandLines: string[] = [];
  hosted.override = () => {
    const pids = process.platform === "linux" ? rig.lab.pidsIn("", new RegExp(hosted.url)) : [];
    for (const pid of pids) commandLines.push(readFileSync(`/proc/${pid}/cmdline`, "utf8"));
  };
  await hosted.push("main", { a: "" });
  expect(await sync()).toHaveLength(1);
  const config = readFileSync(join(rig.context.settings.mirrorsDir, `${repo.id}.git/config`), "utf8");
  const rows = await rig.db.rows(sql`select r::text, encode(sealed, 'escape') from repos r, audit_entries`);
  const audit = await rig.db.rows(sql`select * from audit_entries`);
  if (process.platform === "linux") expect(commandLines.join()).toContain("fetch");
  expect(JSON.stringify([commandLines, config, rows, audit])).not.toMatch(new RegExp(`hunter2|${webhookSecret}`));

  const other = await newGitHub(rig.lab);
  hosted.override = ({ url }, response) => response.writeHead(301, { location: new URL(url, other.url).href }).end();
  await sync();
  expect((await show()).problem).toContain("it redirects");
  await expect(addRepo(rig, hosted, { name: "again" })).rejects.toThrow("it redirects");
  await expect(rig.admin.repos.updateRepo({ name: "infra", url: other.url })).rejects.toThrow("sent to no other forge");
  expect(other.work.requests).toBe(0);
});
