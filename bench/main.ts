// npm run bench [-- NAME...]
import { availableParallelism, cpus } from "node:os";
import { Lab } from "../test/support/lab.js";
import { backlog } from "./backlog.js";
import { batch } from "./batch.js";
import { drain } from "./drain.js";
import { files } from "./files.js";
import { latency } from "./latency.js";
import { logView } from "./log-view.js";
import { memory } from "./memory.js";

const BENCHMARKS = { latency, drain, memory, files, backlog, batch, "log-view": logView };
const LONGEST_MS = 10 * 60_000;

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(BENCHMARKS);
const unknown = names.find((name) => !Object.hasOwn(BENCHMARKS, name));
if (unknown) {
  console.error(`there is no benchmark ${unknown}; choose from ${Object.keys(BENCHMARKS).join(", ")}`);
  process.exit(2);
}

console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}`);
for (const name of names) {
  const lab = new Lab();
  const abandon = () => lab.close().finally(() => process.exit(1));
  const deadline = setTimeout(abandon, LONGEST_MS);
  process.once("SIGINT", abandon);
  try {
    const { lines, met } = await BENCHMARKS[name](lab);
    console.log([`\n${name}: target ${met ? "met" : "MISSED"}`, ...lines.map((line) => `  ${line}`)].join("\n"));
    if (!met) process.exitCode = 1;
  } finally {
    clearTimeout(deadline);
    process.off("SIGINT", abandon);
    await lab.close();
  }
}
