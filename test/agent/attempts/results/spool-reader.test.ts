import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, readdirSync } from "node:fs";
import { PassThrough, Readable } from "node:stream";
import { create, toBinary } from "@bufbuild/protobuf";
import { beforeEach, expect, it, onTestFinished, vi } from "vitest";
import { hasWholeLog, SpoolReader } from "../../../../agent/attempts/results/spool-reader.js";
import { Spool } from "../../../../agent/supervisor/log/spool.js";
import { LogUploadSchema } from "../../../../proto/gen/muster/v1/agent_service_pb.js";
import { newLab } from "../../../support/fixtures.js";

const KEY = "job_a.1";
const newSpool = () => new Spool(KEY, 1e9, { onGrowth() {}, onFailure: (error) => Promise.reject(error) });

function readAll(reader: SpoolReader, from: number) {
  const records = [];
  for (let page = reader.read(from); page.records.length > 0; page = reader.read(reader.position))
    records.push(...page.records);
  return records;
}

beforeEach(() => {
  const [before, lab] = [process.cwd(), newLab()];
  mkdirSync(lab.path("attempts"));
  process.chdir(lab.dir);
  vi.useFakeTimers({ toFake: ["Date"] });
  onTestFinished(() => {
    vi.useRealTimers();
    process.chdir(before);
  });
});

it("reads across segments, frees those that are acknowledged, and shows them to a later reader as a gap", async () => {
  const [spool, chunks] = [newSpool(), Array.from({ length: 100 }, () => randomBytes(60_000))];
  await spool.capture("stdout", Readable.from(chunks));
  const logEnd = await spool.close();
  const reader = new SpoolReader(KEY);
  expect(Buffer.concat(readAll(reader, 0).map(({ content }) => content.value)).equals(Buffer.concat(chunks))).toBe(
    true,
  );

  reader.discardUpTo(3_000_000);
  expect(readdirSync("attempts").sort()).toEqual([`${KEY}.spool.2100000-0`, `${KEY}.spool.4200000-0`]);
  for (const again of [new SpoolReader(KEY), reader]) {
    const [gap, ...rest] = readAll(again, 0);
    expect(gap).toMatchObject({ offset: 0n, content: { case: "dropped", value: 2_100_000n } });
    expect(
      Buffer.concat(rest.map(({ content }) => content.value)).equals(Buffer.concat(chunks).subarray(2_100_000)),
    ).toBe(true);
  }
  expect([logEnd, logEnd + 1].map((end) => hasWholeLog(KEY, { logEnd: end }))).toEqual([true, false]);
});

it.each([
  ["the largest writes", 100, 65_536, 7],
  ["the most records", 14_000, 237, 4],
])("fills pages across segments with %s, within a proxy's limit of 1 MiB", async (_what, writes, size, pages) => {
  const spool = newSpool();
  const sources = [new PassThrough(), new PassThrough()];
  void spool.capture("stdout", sources[0]);
  void spool.capture("stderr", sources[1]);
  for (let index = 0; index < writes; index++) sources[index % 2].emit("data", Buffer.alloc(size));
  await spool.close();
  const reader = new SpoolReader(KEY);
  const sizes = [];
  for (let page = reader.read(0); page.records.length > 0; page = reader.read(reader.position))
    sizes.push(toBinary(LogUploadSchema, create(LogUploadSchema, { records: page.records })).length);
  expect([sizes.length, reader.position]).toEqual([pages, writes * size]);
  expect(Math.max(...sizes)).toBeLessThan(1_040_000);
});

it("gives each record the time of its first byte, even in the tail that is held past a log's limit", async () => {
  const spool = new Spool(KEY, 8, { onGrowth() {}, onFailure: (error) => Promise.reject(error) });
  const source = new PassThrough();
  void spool.capture("stdout", source);
  for (const [time, text] of Object.entries({
    1000: "a",
    1099: "b",
    1100: "cd",
    2000: "lost",
    3000: "ef",
    4000: "gh",
  })) {
    vi.setSystemTime(Number(time));
    source.emit("data", Buffer.from(text));
  }
  vi.setSystemTime(9000);
  await spool.close();
  const records = readAll(new SpoolReader(KEY), 0).map(({ timeMs, content }) => `${timeMs} ${content.value}`);
  expect(records).toEqual(["1000 ab", "1100 cd", "0 4", "3000 ef", "4000 gh"]);
});

it("joins neighbouring writes, and waits for a frame that is half written", async () => {
  const spool = newSpool();
  await spool.capture("stdout", Readable.from([Buffer.from("a"), Buffer.from("b")]));
  await spool.capture("stderr", Readable.from([Buffer.from("c")]));
  await spool.close();
  appendFileSync(`attempts/${KEY}.spool`, Buffer.from([0, 0, 0, 0, 0, 0, 2, 0x64]));
  const reader = new SpoolReader(KEY);
  const texts = () =>
    readAll(reader, reader.position).map(({ stream, offset, content }) => `${stream}@${offset}:${content.value}`);
  expect(texts()).toEqual(["1@0:ab", "2@0:c"]);
  appendFileSync(`attempts/${KEY}.spool`, "e");
  expect(texts()).toEqual(["1@2:de"]);
});
