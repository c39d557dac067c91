import { expect, it } from "vitest";
import { parsePairs } from "../../model/readers/values.js";
import { meetsRequirements, parseRequirement } from "../../model/requirements.js";

const read = (text: string) => Object.fromEntries(parsePairs(text, parseRequirement));

it.each([
  ["zone=a", { zone: "a" }, true],
  ["zone=a,b", { zone: "b" }, true],
  ["Zone = a , b", { zone: "b" }, true],
  ["zone=a,b", { zone: "a,b" }, true],
  ["zone=a,b", { zone: "c" }, false],
  ["zone=a,b", {}, false],
  ["zone!=a", { zone: "b" }, true],
  ["zone != a", { zone: "a" }, false],
  ["zone!=a,b", { zone: "b" }, false],
  ["constructor!=a", {}, true],
  ["zone=a,b,os!=darwin", { zone: "a", os: "linux" }, true],
  ["zone=a,b,zone!=a", { zone: "a" }, false],
])("--require %s, of an agent with %j, is met: %s", (text, labels, isMet) => {
  expect(meetsRequirements(labels, read(text))).toBe(isMet);
});

it.each(["!=a", "zone!!=a", "zone==a", "zone!==a", "zone!=", "zo ne!=a"])("refuses %s", (text) => {
  expect(() => read(text)).toThrow(/label/);
});
