import fc from "fast-check";
import { expect, it } from "vitest";
import { spliceLogRecords } from "../../../../server/core/queries/splice-log.js";
import { stderr, stdout } from "../../../support/logs.js";
import { holds } from "../../../support/property.js";

const empty = (logLimit = 1000) => ({ stdoutEnd: 0, stderrEnd: 0, logStored: 0, logLimit });

it("stores each byte once and in order, however uploads repeat, overlap or skip ahead", () => {
  const writes = fc.array(fc.tuple(fc.boolean(), fc.uint8Array({ minLength: 1, maxLength: 5 })), {
    minLength: 1,
    maxLength: 12,
  });
  holds(fc.tuple(writes, fc.array(fc.tuple(fc.nat(12), fc.nat(4)))), ([written, slices]) => {
    const ends = [0, 0];
    const spool = written.map(([isErr, bytes]) => {
      const entry = { position: ends[0] + ends[1], record: (isErr ? stderr : stdout)(ends[Number(isErr)], bytes) };
      ends[Number(isErr)] += bytes.length;
      return entry;
    });
    const log = empty();
    const uploads = [...slices.map(([from, count]) => spool.slice(from, from + count)), spool].filter(
      ({ length }) => length > 0,
    );
    const rows = uploads.flatMap((part) =>
      spliceLogRecords(
        log,
        part[0].position,
        part.map(({ record }) => record),
      ),
    );
    expect(rows.map(({ stream, data }) => [stream, [...data]])).toEqual(
      written.map(([isErr, bytes]) => [isErr ? 2 : 1, [...bytes]]),
    );
  });
});

it("takes only the new part of a record", () => {
  const log = empty();
  spliceLogRecords(log, 0, [stdout(0, "abc")]);
  expect(spliceLogRecords(log, 0, [{ ...stdout(0, "abcde"), timeMs: 7n }])).toEqual([
    { stream: 1, streamOffset: 3, length: 2, endPosition: 5, data: Buffer.from("de"), timeMs: 7 },
  ]);
});

it("counts what is past the limit as dropped, whatever the agent sends", () => {
  const rows = spliceLogRecords(empty(4), 0, [stdout(0, "abcdef"), stderr(0, "x")]);
  expect(rows.map(({ length, data }) => data?.toString() ?? length)).toEqual(["abcd", 2, 1]);
});
