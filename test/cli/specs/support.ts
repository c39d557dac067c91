import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";

/** Writes the files in a folder that goes with the test, and returns the path of the first. */
export function written(files: Record<string, string | Buffer>) {
  const folder = realpathSync(mkdtempSync(join(tmpdir(), "muster-specs-")));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return join(folder, Object.keys(files)[0]);
}

/** The same text, as different editors and systems save it. */
export function savedEveryWay(text: string) {
  const windows = `\ufeff${text.replaceAll("\n", "\r\n")}`;
  const utf16 = () => Buffer.from(windows, "utf16le");
  return [
    text,
    text.replace(/\n$/, ""),
    `\n${text}\n \n`,
    text.replaceAll("\n", "\r"),
    windows,
    utf16(),
    utf16().swap16(),
  ];
}
