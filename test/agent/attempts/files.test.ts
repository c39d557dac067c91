import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { existsSync, readFileSync, rmSync, symlinkSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { createRouterTransport } from "@connectrpc/connect";
import { expect, it } from "vitest";
import { fetchInputs, saveArtifacts } from "../../../agent/attempts/files.js";
import type { Site } from "../../../agent/kinds/kind.js";
import { connect, JobSpecSchema } from "../../../client/index.js";
import { openConnection } from "../../../client/transport.js";
import { LIMITS } from "../../../model/limits.js";
import { sql } from "../../../server/db/sql.js";
import { archiveOf, digestOf, makeTree, readTree, type Tree, uploadBytes } from "../../support/files.js";
import { newLab } from "../../support/fixtures.js";
import { HttpProxy } from "../../support/http-proxy.js";
import { newRig, type PuppetAgent, type Rig } from "../../support/protocol.js";
import { ADMIN_TOKEN } from "../../support/server.js";
import { until } from "../../support/until.js";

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
    warn(_line: string) {},
    ...folders,
  };
  return { ...(job as Site), allocation };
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

it("unpacks the inputs in order, then each need in order, and a batch's members by index", async () => {
  const rig = await newRig();
  const agent = await rig.agent({ concurrency: 1 });
  const single = await rig.submit({ artifacts: ["**"] });
  const batch = await rig.submit({ artifacts: ["out"], batch: { count: 2 } });
  const trees = [{ b: "single", "out/all": "single" }, ...["0", "1"].map((n) => ({ [`out/${n}`]: n, "out/all": n }))];
  for (const tree of trees) {
    const job = await take(rig, agent, tree);
    await saveArtifacts(job);
    await agent.finish(job.allocation, 0);
  }
  const paths = [makeTree(rig.lab, { a: "first", first: "" }), makeTree(rig.lab, { a: "second", b: "second" })];
  const [inputs] = await rig.admin.uploadInputs([{ paths }]);
  await rig.submit({ inputs, needs: [single, batch] });
  const job = await take(rig, agent);
  for (const _ of ["once", "after a restart"]) {
    await fetchInputs(job);
    expect(readTree(job.folder)).toEqual({
      a: "second",
      b: "single",
      first: "",
      "out/0": "0",
      "out/1": "1",
      "out/all": "1",
    });
  }
  expect(readTree(job.temp)).toEqual({});
  expect(await downloaded(rig, batch)).toEqual({ "0/out/0": "0", "0/out/all": "0", "1/out/1": "1", "1/out/all": "1" });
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
  expect(await saveArtifacts(job)).toEqual({ files: 0, warnings: [expect.stringContaining("folder is gone")] });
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
  await rig.db.rows(sql`update blob_chunks set data = set_byte(data, 4, 1)`);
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
