import { writeFileSync } from "node:fs";
import fc from "fast-check";
import { expect, it } from "vitest";
import { LocalFiles } from "../../../cli/specs/local-files.js";
import { parseEnvText } from "../../../model/readers/env-text.js";
import { holds } from "../../support/property.js";
import { savedEveryWay, written } from "./support.js";

class LineMistake extends Error {}

const textOf = (chars: string) => fc.string({ unit: fc.constantFrom(...chars), maxLength: 12 });
const readEnv = (text: string) => parseEnvText(text, (line) => new LineMistake(String(line)));

it("reads back any variables, in whichever way they are quoted", () => {
  const value = textOf("ab1 \t\n#='\"\\$é😀");
  const variable = fc.tuple(fc.stringMatching(/^[A-Z_][A-Z0-9_]{0,5}$/), value, fc.boolean(), fc.nat(2));
  holds(fc.array(variable, { maxLength: 6 }), (variables) => {
    const lines = variables.map(([name, text, isExported, style]) => {
      const forms = [
        `"${text.replace(/["\\$]/g, "\\$&")}" # note`,
        !text.includes("'") && `'${text}'`,
        /^[^\s'"]*$/.test(text) && text,
      ];
      return `${isExported ? "export " : ""}${name}=${forms[style] || forms[0]}\n\n# comment\n`;
    });
    expect(readEnv(lines.join(""))).toEqual(Object.fromEntries(variables.map(([name, text]) => [name, text])));
  });
});

it("reads any text as an env file, or names one of its lines", () => {
  holds(fc.array(textOf("AB= \t#'\"\\\r\u00a0"), { maxLength: 5 }), (lines) => {
    let result: unknown;
    try {
      result = readEnv(`${lines.join("\n")}\n`);
    } catch (error) {
      expect(error).toBeInstanceOf(LineMistake);
      expect(Number(error.message)).toBeLessThanOrEqual(lines.length);
      return;
    }
    for (const name of Object.keys(result)) expect(name).toMatch(/^[AB]+$/);
  });
});

it("reads back any items, however their file was saved", async () => {
  const file = written({ items: "" });
  const lines = fc.array(textOf("ab \t#'\"\\{}é😀\u2028"), { maxLength: 6 });
  const property = fc.asyncProperty(lines, async (rest) => {
    const expected = ["first", ...rest].filter((line) => line.trim() !== "");
    for (const content of savedEveryWay(`${["first", ...rest].join("\n")}\n`)) {
      writeFileSync(file, content);
      expect(await new LocalFiles(".").readItems(file)).toEqual(expected);
    }
  });
  await fc.assert(property, { seed: 7470, numRuns: 50 });
});
