// Runs this shard's part of the tests against both builds, and writes a line for each to result.txt.
import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { appendFileSync } from "node:fs";

const TESTS = {
  "knows primes": ({ isPrime }) => assert.ok([2, 3, 99_991].every(isPrime)),
  // This one is flaky, because it depends on a service that is.
  "agrees with the service": async ({ isPrime }) => {
    const origin = execSync("git remote get-url origin", { encoding: "utf8" });
    const response = await fetch(new URL("/known-primes", origin));
    assert.ok(response.ok, `the service answered ${response.status}`);
    assert.ok((await response.json()).every(isPrime));
  },
  "knows other numbers": ({ isPrime }) => assert.ok(![0, 1, 4, 99_999].some(isPrime)),
};

const { MUSTER_JOB_INDEX: shard = 0, MUSTER_JOB_COUNT: shards = 1 } = process.env;
for (const [index, [name, test]] of Object.entries(TESTS).entries()) {
  if (index % Number(shards) !== Number(shard)) continue;
  try {
    for (const format of ["mjs", "cjs"]) await test(await import(`./dist/primes.${format}`));
    appendFileSync("result.txt", `passed: ${name}\n`);
  } catch (error) {
    appendFileSync("result.txt", `FAILED: ${name}: ${error.message}\n`);
    process.exitCode = 1;
  }
}
