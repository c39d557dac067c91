import { expect, it } from "vitest";
import { Timestamps } from "../../cli/output/timestamps.js";
import { stderr, stdout } from "../support/logs.js";

it("gives each line of each stream the time of its first byte, and a dash if there is none", () => {
  const at = (timeMs: bigint, record) => ({ ...record, timeMs });
  const times = new Timestamps();
  const shown = [
    [at(1000n, stdout(0, "a\n\nb")), at(2000n, stderr(0, "E"))],
    [at(3000n, stdout(4, "c\nd")), { ...stdout(7, ""), content: { case: "dropped", value: 4n } }],
    [at(0n, stdout(11, "e\n"))],
  ].flatMap((records) => times.add(records).map(({ content }) => String(content.value)));
  const second = (number: number) => `1970-01-01T00:00:0${number}.000Z`;
  expect(shown).toEqual([
    `${second(1)} a\n${second(1)} \n${second(1)} b`,
    `${second(2)} E`,
    `c\n${second(3)} d`,
    "4",
    `${"-".padEnd(24)} e\n`,
  ]);
});
