import fc from "fast-check";
import { expect, it } from "vitest";
import { LogStream } from "../../../client/index.js";
import { Log } from "../../../web/log/log.js";
import { COLUMNS } from "../../../web/log/page.js";
import { BOLD, DIM, INVERSE, ITALIC, PLAIN, STDERR, TRUE_COLOUR, UNDERLINE } from "../../../web/log/style.js";
import { allRows, logOf, textsOf } from "../../support/log-rows.js";
import { holds } from "../../support/property.js";

const { STDOUT: OUT, STDERR: ERR } = LogStream;

it.each([
  ["nothing", "", []],
  ["empty lines and an open one", "a\n\nb", ["a", "", "b"]],
  ["CRLF", "a\r\nb\r\r\n", ["a", "b"]],
  ["a carriage return", "10%\r55%\r100%\n", ["100%"]],
  ["a shorter overwrite", "abcdef\rXY", ["XYcdef"]],
  ["erasing to the end", "abcdef\rXY\x1b[K", ["XY"]],
  ["erasing the start", "abcdef\x1b[3G\x1b[1K", ["   def"]],
  ["erasing the line", "abc\x1b[2Kd\nabc\x1b[2K\x1b[Gd", ["   d", "d"]],
  ["backspace and moving left", "ab\b\b\bX\nabc\x1b[1000DY", ["Xb", "Ybc"]],
  ["an overwritten emoji", "😀😀\rx", ["x😀"]],
  ["titles and links", "\x1b]0;title\x07a\x1b]8;;http://x\x1b\\b\x1b]8;;\x1b\\", ["ab"]],
  ["a title that never ends", "a\x1b]0;title\nb", ["a", "b"]],
  ["other sequences", "\x1b[?25la\x1b[2A\x1b[2J\x1b[1;1Hb\x1b(Bc\x1b7d\x1b[>4;2m", ["abcd"]],
  ["an endless sequence", `\x1b[${"1;".repeat(5000)}ma`, ["a"]],
  ["control characters", "a\0\x07\v\f\x7f\u009b\tb", ["a\tb"]],
  ["bytes that are not UTF-8", Uint8Array.of(97, 0xff, 98), ["a\ufffdb"]],
])("shows %s", (_, output, rows) => {
  expect(textsOf(logOf(output))).toEqual(rows);
});

it.each([
  ["31;42", { foreground: 1, background: 2 }],
  ["97;100", { foreground: 15, background: 8 }],
  ["38;5;208;1", { foreground: 208, flags: BOLD }],
  ["48;2;1;2;3", { background: TRUE_COLOUR + 0x010203 }],
  ["38:2::1:2:3;48:5:9", { foreground: TRUE_COLOUR + 0x010203, background: 9 }],
  ["1;2;3;4;7", { flags: BOLD | DIM | ITALIC | UNDERLINE | INVERSE }],
  ["1;2;3;4;7;31;41;22;23;24;27;39;49", {}],
  ["1;31;", {}],
  ["4:3;4:0;58;5;1;999", {}],
  ["31;38;5;256;38;2;1", { foreground: 1 }],
])("reads the style %s", (parameters, style) => {
  expect(allRows(logOf(`\x1b[${parameters}mx`))[0].spans[0].style).toEqual({ ...PLAIN, ...style });
});

it("keeps the colour of what an overwrite leaves", () => {
  const [{ spans }] = allRows(logOf("\x1b[31mabcd\r\x1b[32mXY"));
  expect(spans.map(({ text, style }) => [text, style.foreground])).toEqual([
    ["XY", 2],
    ["cd", 1],
  ]);
});

it("has the right number, text and colour far into the log", () => {
  const log = logOf("\x1b[35m", Array.from({ length: 50_000 }, (_, index) => `é${index + 1}\n`).join(""));
  expect(log.lastPage).toBeGreaterThan(5);
  const edge = log.getPage(4).start.row;
  expect(log.listRows(edge - 1, edge + 1)).toMatchObject(
    [edge, edge + 1].map((line) => ({ line, spans: [{ text: `é${line}`, style: { foreground: 5 } }] })),
  );
});

it("keeps each stream's lines and colours apart", () => {
  const log = logOf("\x1b[31mhalf");
  log.write(ERR, Buffer.from("\x1b[0mwarning\n\n10%"));
  log.write(OUT, Buffer.from(" and half\n"));
  log.write(ERR, Buffer.from("\r20%"));
  expect(allRows(log)).toMatchObject([
    { kind: "stderr", spans: [{ text: "warning", style: { ...PLAIN, flags: STDERR } }] },
    { kind: "stderr", spans: [] },
    { kind: "stdout", spans: [{ text: "half and half", style: { foreground: 1 } }] },
    { kind: "stderr", spans: [{ text: "20%" }] },
  ]);
});

it("spreads a long line over rows that share its number", () => {
  const log = logOf(`${"😀".repeat(COLUMNS)}\n${"x".repeat(2 * COLUMNS + 1)}\nend`);
  expect(allRows(log).map((row) => row.line)).toEqual([1, 2, undefined, undefined, 3]);
  expect(textsOf(log)).toEqual(["😀".repeat(COLUMNS), "x".repeat(COLUMNS), "x".repeat(COLUMNS), "x", "end"]);
});

it("tells of dropped bytes, and carries nothing across the gap", () => {
  const log = logOf("\x1b[31mbefore\x1b[");
  log.skip(OUT, 3 * 1024 * 1024);
  log.write(OUT, Buffer.from("after"));
  expect(allRows(log)).toMatchObject([
    { line: 1, spans: [{ text: "before" }] },
    { line: undefined, kind: "notice", spans: [{ text: expect.stringContaining("3 MiB of stdout dropped here") }] },
    { line: 2, spans: [{ text: "after", style: PLAIN }] },
  ]);
});

it("holds no more than the output's size, however short its lines", () => {
  const { heldBytes } = logOf("\x1b[31m", "y\n".repeat(500_000));
  expect(heldBytes).toBeGreaterThan(950_000);
  expect(heldBytes).toBeLessThan(1_001_000);
});

it("drops the start when it is full, and keeps the numbers of the rest", () => {
  const log = new Log(100_000);
  for (let line = 1; line <= 60_000; line++) log.write(OUT, Buffer.from(`${line}\n`));
  expect(log.heldBytes).toBeLessThanOrEqual(100_000);
  expect(log.start.line).toBeGreaterThan(30_000);
  expect(allRows(log).filter((row) => row.spans[0].text !== String(row.line))).toEqual([]);
  expect(log.end.line).toBe(60_000);
});

it("gives the same rows for any split of the same bytes, whenever it is looked at", () => {
  const words = [
    "\n",
    "\r",
    "\b",
    "é",
    "😀",
    "text",
    "\x1b",
    "[",
    "\x1b[1;31m",
    "\x1b[38;2;1;2;3m",
    "\x1b[m",
    "\x1b[K",
  ];
  const piece = fc.oneof(
    { weight: 8, arbitrary: fc.constantFrom(...words, "\x1b]0;", "\x07").map((word) => Buffer.from(word)) },
    fc.constantFrom("x".repeat(COLUMNS - 1), "long ".repeat(4000)).map((word) => Buffer.from(word)),
    fc.uint8Array({ maxLength: 4 }),
  );
  const cases = fc.tuple(fc.array(piece, { size: "medium" }), fc.infiniteStream(fc.nat(4)));
  holds(
    cases,
    ([pieces, cuts]) => {
      const [whole, split] = [logOf(Buffer.concat(pieces)), new Log()];
      for (const bytes of pieces) {
        const cut = cuts.next().value;
        split.write(OUT, bytes.subarray(0, cut));
        split.listRows(split.end.row - 1, split.end.row);
        split.write(OUT, bytes.subarray(cut));
      }
      expect(JSON.stringify(allRows(split))).toBe(JSON.stringify(allRows(whole)));
    },
    80,
  );
});

it("gives each line the time of its first character, across streams and pages", () => {
  const log = new Log();
  log.write(OUT, Buffer.from("untimed\n"));
  log.write(OUT, Buffer.from("a\nb"), 1);
  log.write(ERR, Buffer.from("E\n"), 2);
  log.write(OUT, Buffer.from(`c\n${"filler\n".repeat(10_000)}`), 3);
  log.write(OUT, Buffer.from("open"), 4);
  expect(allRows(log).map(({ timeMs }) => timeMs)).toEqual([undefined, 1, 2, 1, ...Array(10_000).fill(3), 4]);
});
