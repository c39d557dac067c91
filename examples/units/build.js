// Compiles the table of units and the code that uses it into one module.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";

const [, ...rows] = readFileSync("src/units.csv", "utf8").trim().split(/\r?\n/);
const units = Object.fromEntries(
  rows.map((row) => row.split(",")).map(([unit, quantity, factor]) => [unit, { quantity, factor: Number(factor) }]),
);
mkdirSync("dist", { recursive: true });
writeFileSync(
  "dist/units.mjs",
  `${readFileSync("src/convert.js", "utf8")}\nexport const convert = converter(${JSON.stringify(units)});\n`,
);
console.log(`built dist/units.mjs, with ${rows.length} units`);
