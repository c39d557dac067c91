import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, existsSync, readFileSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { createRouterTransport } from "@connectrpc/connect";
import { expect, it } from "vitest";
import { fetchInputs, saveArtifacts } from "../../../../agent/kinds/common/files.js";
import type { JobContext } from "../../../../agent/kinds/common/kind.js";
import { openConnection } from "../../../../client/connection/transport.js";
import { connect, type JobInit, JobSpecSchema } from "../../../../client/index.js";
import { toMemberId } from "../../../../model/ids.js";
import { LIMITS } from "../../../../model/limits.js";
import { listRequiredFeatures } from "../../../../model/spec/features.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { archiveOf, digestOf, makeTree, readTree, type Tree, uploadBytes } from "../../../support/files.js";
import { newLab } from "../../../support/fixtures.js";
import { HttpProxy } from "../../../support/http-proxy.js";
import { newRig, type PuppetAgent, type Rig } from "../../../support/protocol.js";
import { ADMIN_TOKEN } from "../../../support/server.js";
import { until } from "../../../support/until.js";

/** Starts the next job, with that in its folder. */
async function take(rig: Rig, agent: PuppetAgent, tree: Tree = {}, url = rig.url) {
  const { allocation, grant } = await agent.take();
  const { transport, close } = openConnection({ url, token: agent.poolToken });
  rig.lab.onClose(close);
  const folders = { folder: makeTree(rig.lab, tree), temp: makeTree(rig.lab) };
  const job = {
    transport,
    jobToken: grant.jobToken,
    spec: grant.spec,
    signal: new AbortController().signal,
    say(_line: string) {},
    warn(_line: string) {},
    ...folders,
  };
  return { ...(job as JobContext), allocation };
}

async function downloaded(rig: Rig, id: string) {
  const folder = makeTree(rig.lab);
  await rig.admin.downloadArtifacts(id, folder);
  return readTree(folder);
}

it("makes no call for a job without files", async () => {
  const folder = makeTree(newLab(), { file: "" });
  const transport = createRouterTransport(() => {});
  const job = {
    transport,
    jobToken: "",
    spec: create(JobSpecSchema),
    folder,
    temp: folder,
    signal: AbortSignal.abort(),
  };
  await fetchInputs(job);
  expect(await saveArtifacts(job)).toEqual({ files: 0, warnings: [] });
});

/** A rig whose jobs save a given tree, or say what they start with. */
async function newPipeline() {
  const rig = await newRig();
  const agent = await rig.agent({ concurrency: 1 });
  async function save(trees: Tree[], spec: JobInit = {}) {
    const id = await rig.submit({
      artifacts: ["**"],
      ...(trees.length > 1 && { batch: { count: trees.length } }),
      ...spec,
    });
    for (const tree of trees) {
      const job = await take(rig, agent, tree);
      await saveArtifacts(job);
      await agent.finish(job.allocation, 0);
    }
    return id;
  }
  async function startWith(spec: JobInit) {
    await rig.submit(spec);
    const job = await take(rig, agent);
    try {
      for (const _ of ["once", "after a restart"]) await fetchInputs(job);
      expect(readTree(job.temp)).toEqual({});
      return readTree(job.folder);
    } finally {
      await agent.finish(job.allocation, 0);
    }
  }
  const upload = async (...paths: string[]) => (await rig.admin.uploadInputs([{ paths }]))[0];
  return { rig, save, startWith, upload };
}

it("merges inputs and needs that agree, and lets an artifact replace an input", async () => {
  const { rig, save, startWith, upload } = await newPipeline();
  const same = { "out/all": "same", link: { link: "out/all" } };
  const single = await save([{ b: "single", ...same }]);
  const batch = await save(["0", "1"].map((n) => ({ [`out/${n}`]: n, ...same })));
  const inputs = await upload(makeTree(rig.lab, { a: "a", first: "" }), makeTree(rig.lab, { a: "a", b: "input" }));
  const expected = { a: "a", b: "single", first: "", "out/0": "0", "out/1": "1", ...same };
  expect(await startWith({ inputs, needs: [single, batch] })).toEqual(expected);
});

it("gives members that differ a folder each, and fails a job whose needs differ unless they have folders", async () => {
  const { rig, save, startWith } = await newPipeline();
  const batch = await save(["ok", "no", "ok"].map((report) => ({ "report.txt": report })));
  const reports = { "0/report.txt": "ok", "1/report.txt": "no", "2/report.txt": "ok" };
  const apart = Object.fromEntries(Object.entries(reports).map(([path, text]) => [`${batch}/${path}`, text]));
  expect(await startWith({ needs: [await save([{ app: "a" }]), batch] })).toEqual({ app: "a", ...apart });
  expect(await startWith({ needs: [`${batch}:.`] })).toEqual(reports);
  expect(await downloaded(rig, batch)).toEqual(reports);

  const [file, longer, folder] = [await save([{ x: "1" }]), await save([{ x: "12" }]), await save([{ "x/y": "" }])];
  for (const needs of [
    [file, longer],
    [file, folder],
    [folder, file],
  ])
    await expect(startWith({ needs })).rejects.toThrow(/"x".*--needs ID:DIR/);
  const needs = [file, `${file}:again`, `${folder}:a/é/`, `${toMemberId(batch, 1)}:one`];
  expect(await startWith({ needs })).toEqual({ x: "1", "again/x": "1", "a/Ã©/x/y": "", "one/report.txt": "no" });
});

it("lets a later job in a chain replace earlier ones' files, in whatever order they are named", async () => {
  const { save, startWith } = await newPipeline();
  const shards = await save([{ app: "0", kept: "k" }, { app: "1" }]);
  const middle = await save([{}], { needs: [`${shards}:shards`] });
  const signed = await save([{ app: "signed" }], { needs: [middle] });
  for (const needs of [
    [shards, signed],
    [signed, shards],
    [toMemberId(shards, 0), signed],
  ])
    expect(await startWith({ needs })).toEqual({ app: "signed", kept: "k" });
  const sibling = await save([{ app: "other" }], { needs: [middle] });
  await expect(startWith({ needs: [signed, sibling] })).rejects.toThrow('"app" differs');
});

it("refuses inputs that differ at a path, on client and agent, unless they have folders", async () => {
  const { rig, startWith, upload } = await newPipeline();
  const [src, lib] = ["src", "lib"].map((text) => makeTree(rig.lab, { "util.py": text }));
  const collision = /"util.py" differs between input .*--input PATH:DIR/;
  await expect(upload(src, lib)).rejects.toThrow(collision);
  await expect(upload(src, `${lib}:util.py/in`)).rejects.toThrow(collision);
  await expect(startWith({ inputs: [...(await upload(src)), ...(await upload(lib))] })).rejects.toThrow(collision);
  const colon = join(makeTree(rig.lab, { "12:30": "" }), "12:30");
  const inputs = await upload(src, `${lib}:lib`, `${lib}/util.py:one/file`, colon);
  expect(await startWith({ inputs })).toEqual({
    "util.py": "src",
    "lib/util.py": "lib",
    "one/file/util.py": "lib",
    "12:30": "",
  });
});

it("takes folders after names, keeps them for retries and schedules, and refuses those that lead out", async () => {
  const { rig, save, upload } = await newPipeline();
  const kind = { case: "command", value: { argv: ["true"] } } as const;
  const jobs = [
    { kind, name: "test:unit" },
    { kind, name: "report", needs: ["test:unit", "test:unit:in"] },
  ];
  const done = await save([{}]);
  const [digest] = await upload(makeTree(rig.lab, { a: "" }));
  for (const folder of ["../up", "/etc", "", "a/.GIT/hooks", "a\nb"])
    for (const spec of [{ needs: [`${done}:${folder}`] }, { inputs: [`${digest}:${folder}`] }])
      await expect(rig.submit(spec)).rejects.toThrow(/folder after the colon|is not valid/);
  const [test, report] = await rig.admin.submitAll(jobs);
  const readSpec = async (id: string) => (await rig.admin.jobs.getJob({ id })).job.spec;
  expect((await readSpec(report.id)).needs).toEqual([test.id, `${test.id}:in`]);
  await rig.admin.schedules.createSchedule({ name: "nightly", cron: "0 2 * * *", jobs });

  const spec = { needs: [`${done}:in`], inputs: [`${digest}:src`] };
  const id = await rig.submit(spec);
  await rig.admin.jobs.cancelJobs({ ids: [id] });
  const retried = await readSpec((await rig.admin.jobs.retryJob({ id })).job.id);
  expect(retried).toMatchObject(spec);
  expect(listRequiredFeatures(retried)).toEqual(["subfolders"]);
});

it("saves what a link leads to, unless that is saved too or left out", async () => {
  const { rig, save } = await newPipeline();
  const run = { "runs/7/a.txt": "a", "runs/7/alias": { link: "a.txt" }, "runs/7/up": { link: "../common" } };
  const links = { latest: { link: "runs/7" }, "runs/7/self": { link: "." }, "out/key": { link: "../key" } };
  const tree = { ...run, ...links, "runs/common": "s", key: "k" };
  const latest = {
    "latest/a.txt": "a",
    "latest/alias": { link: "a.txt" },
    "latest/up": "s",
    "latest/self": { link: "." },
  };
  const cases: [string[], Tree][] = [
    [["latest/**"], latest],
    [["latest"], latest],
    [["*/*.txt"], { "latest/a.txt": "a" }],
    [["**/*.txt"], { "runs/7/a.txt": "a" }],
    [["out"], { "out/key": "k" }],
    [["out", "!key"], { "out/key": { link: "../key" } }],
    [["**"], tree],
  ];
  for (const [artifacts, expected] of cases)
    expect(await downloaded(rig, await save([tree], { artifacts })), String(artifacts)).toEqual(expected);
});

it("saves nothing if a folder cannot be read, unless it is left out", async () => {
  const rig = await newRig();
  await rig.submit({ artifacts: ["**/*.xml"] });
  const job = await take(rig, await rig.agent(), { "locked/a.xml": "" });
  // Root reads any folder, so it gets one whose path is too long.
  const deep = `cd locked && for n in $(seq 17); do mkdir ${"d".repeat(250)} && cd -P ${"d".repeat(250)}; done; true`;
  if (process.getuid() === 0) execFileSync("sh", ["-c", deep], { cwd: job.folder, stdio: "ignore" });
  else chmodSync(join(job.folder, "locked"), 0);
  try {
    await expect(saveArtifacts(job)).rejects.toThrow(/cannot (list|read) .*leave it out/);
    const spec = { ...job.spec, artifacts: ["**/*.xml", "!locked"] };
    expect((await saveArtifacts({ ...job, spec })).files).toBe(0);
  } finally {
    execFileSync("sh", ["-c", "chmod 700 locked && rm -r locked"], { cwd: job.folder });
  }
});

it("saves what the globs match, and warns of the rest", async () => {
  const rig = await newRig();
  const outside = makeTree(rig.lab, { "secret.xml": "secret" });
  const artifacts = ["./dist/", "**/*.xml", "!**/skip", "logs/*.{txt,log}", "a[1].bin", "escape/*", "typo/**"];
  const id = await rig.submit({ artifacts });
  const saved = {
    ...{ "dist/.hidden": "1", "dist/empty/": "", "dist/inner": { link: ".hidden" }, "deep/er/new\nline.xml": "2" },
    ...{ "logs/a.log": "3", "a[1].bin": "4", "top.xml": "5" },
  };
  const job = await take(rig, await rig.agent(), {
    ...{
      ...saved,
      ".gitignore": "dist",
      "dist/skip/a.xml": "",
      "dist/.git/HEAD": "",
      "logs/sub/b.log": "",
      "src/a.c": "",
    },
    ...{ "dist/stolen": { link: join(outside, "secret.xml") }, escape: { link: outside } },
  });
  execFileSync("mkfifo", [join(job.folder, "pipe.xml")]);
  rmSync(job.temp, { recursive: true });
  const warnings = [
    'left out of the artifacts: the link "dist/stolen" leads out of the folder',
    'left out of the artifacts: "pipe.xml" is not a file, folder or link',
    'artifact "escape/*" matched nothing',
    'artifact "typo/**" matched nothing',
  ];
  for (const _ of ["once", "after a restart"]) expect(await saveArtifacts(job)).toEqual({ files: 6, warnings });
  expect(await downloaded(rig, id)).toEqual(saved);
});

it("warns when the globs only leave out", async () => {
  const rig = await newRig();
  await rig.submit({ artifacts: ["!*.map"] });
  const job = await take(rig, await rig.agent(), { "a.js": "" });
  expect(await saveArtifacts(job)).toEqual({
    files: 0,
    warnings: [expect.stringContaining("every glob starts with !")],
  });
});

it("reads nothing through a link in place of the job's folder, unless that is its workdir", async () => {
  const rig = await newRig();
  const id = await rig.submit({ artifacts: ["**"] });
  const job = await take(rig, await rig.agent());
  rmSync(job.folder, { recursive: true });
  symlinkSync(makeTree(rig.lab, { elsewhere: "x" }), job.folder);
  await expect(saveArtifacts(job)).rejects.toThrow("the job's folder has gone");
  expect(await downloaded(rig, id)).toEqual({});
  await saveArtifacts({ ...job, spec: { ...job.spec, workdir: job.folder } });
  expect(await downloaded(rig, id)).toEqual({ elsewhere: "x" });
});

it("refuses files past the limit without reading them", async () => {
  const rig = await newRig();
  await rig.submit({ artifacts: ["*"] });
  const job = await take(rig, await rig.agent(), { huge: "" });
  truncateSync(join(job.folder, "huge"), LIMITS.archiveBytes + 1);
  const message = '"huge" takes the archive past the limit of 10 GiB; leave some files out';
  await expect(saveArtifacts(job)).rejects.toThrow(message);
  for (const path of [job.folder, join(job.folder, "huge")])
    await expect(rig.admin.uploadInputs([{ paths: [path] }])).rejects.toThrow(message);
});

it("refuses an archive that escapes or was damaged in storage, on agent and client", async () => {
  const rig = await newRig();
  const escaping = archiveOf([{ path: "../escaped" }]);
  const id = await rig.submit({ inputs: [await uploadBytes(rig.admin, escaping)] });
  const job = await take(rig, await rig.agent());
  await uploadBytes(rig.clientFor(job.jobToken), escaping);
  await expect(fetchInputs(job)).rejects.toThrow(/^input 1: the archive's entry "..\/escaped" is outside the folder/);
  await expect(downloaded(rig, id)).rejects.toThrow(`the artifacts of ${id}: the archive's entry "../escaped"`);
  // Unlike an object, a chunk that an earlier version stored has no checksum of its own.
  await rig.db.rows(sql`update blob_chunks set object = null, data = ${escaping.with(4, 1)}`);
  await expect(fetchInputs(job)).rejects.toThrow("does not match its SHA-256 digest");
  await expect(downloaded(rig, id)).rejects.toThrow("does not match its SHA-256 digest");
  expect(existsSync(rig.lab.path("escaped"))).toBe(false);
});

it("sends a path once, resumes cut transfers where they stopped, and warns once as it waits until told to stop", async () => {
  const rig = await newRig();
  const proxy = await HttpProxy.create(rig.lab, Number(new URL(rig.url).port));
  const big = randomBytes(6_000_000);
  const paths = [makeTree(rig.lab, { big })];
  const client = connect({ url: proxy.url, token: ADMIN_TOKEN, retryForMs: 0 });
  rig.lab.onClose(client.close);
  let hasCut = false;
  proxy.breakReply = ({ method, passedBytes }) => {
    if (method === "ReadInput" && passedBytes > 2_000_000) return { keepBytes: 0, by: "reset" };
    if (method !== "FinishUpload" || hasCut) return undefined;
    hasCut = true;
    return { keepBytes: 0, by: "clean end" };
  };
  const [inputs, same] = await client.uploadInputs([{ paths }, { pool: "default", paths }]);
  expect([same, ...(await client.uploadInputs([{ paths }]))]).toEqual([inputs, inputs]);
  expect([hasCut, proxy.calls("WriteChunk").length]).toEqual([true, 12]);

  await rig.submit({ inputs, artifacts: ["big"] });
  const job = await take(rig, await rig.agent(), {}, proxy.url);
  await fetchInputs(job);
  expect(digestOf(readFileSync(join(job.folder, "big")))).toBe(digestOf(big));
  expect(proxy.calls("ReadInput", "broken").length).toBeGreaterThan(1);

  proxy.reject(502);
  const stop = new AbortController();
  const warnings: string[] = [];
  const warn = (line: string) => void warnings.push(line);
  const waiting = [fetchInputs, saveArtifacts].map((transfer) =>
    transfer({ ...job, signal: stop.signal, warn }).catch(String),
  );
  await until("both try again", () => ["ReadInput", "StartUpload"].every((name) => proxy.calls(name, 502).length > 5));
  stop.abort(new Error("canceled"));
  expect(await Promise.all(waiting)).toEqual(["Error: canceled", "Error: canceled"]);
  expect(warnings).toEqual(waiting.map(() => expect.stringMatching(/^a transfer keeps failing.*502/)));
});
