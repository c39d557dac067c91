// Builds a library that knows the primes, in the module format that FORMAT names. The table is the part worth caching.
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";

const LIMIT = 100_000;
const TABLE = ".cache/primes.json";
const EXPORTS = { mjs: "export { isPrime };", cjs: "exports.isPrime = isPrime;" };

function findPrimes() {
  const isComposite = new Uint8Array(LIMIT);
  const primes = [];
  for (let number = 2; number < LIMIT; number++) {
    if (isComposite[number]) continue;
    primes.push(number);
    for (let multiple = number * number; multiple < LIMIT; multiple += number) isComposite[multiple] = 1;
  }
  return primes;
}

const isCached = existsSync(TABLE);
for (const folder of [".cache", "dist"]) mkdirSync(folder, { recursive: true });
if (!isCached) writeFileSync(TABLE, JSON.stringify(findPrimes()));

const format = process.env.FORMAT ?? "mjs";
const code = `const primes = new Set(${readFileSync(TABLE)});\nconst isPrime = (number) => primes.has(number);`;
writeFileSync(`dist/primes.${format}`, `${code}\n${EXPORTS[format]}\n`);
console.log(`built dist/primes.${format} from a ${isCached ? "cached" : "new"} table`);
