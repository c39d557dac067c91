// npm run bench [-- [--scale SHARE] [--chart FILE] NAME...]
import { writeFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import { inspect, parseArgs } from "node:util";
import { getErrorMessage } from "../model/errors.js";
import { agents } from "./agents.js";
import { backlog } from "./backlog.js";
import { batch } from "./batch.js";
import { cancel } from "./cancel.js";
import { capture } from "./capture.js";
import { chain } from "./chain.js";
import { cli } from "./cli.js";
import { cloud } from "./cloud.js";
import { drain } from "./drain.js";
import { endurance } from "./endurance.js";
import { fairShare } from "./fair-share.js";
import { files } from "./files.js";
import { growth } from "./growth.js";
import { BenchLab, type BenchResult, type Panel } from "./harness/bench.js";
import { renderChart } from "./harness/chart.js";
import { history } from "./history.js";
import { idleAgents } from "./idle-agents.js";
import { idleMemory } from "./idle-memory.js";
import { isolation } from "./isolation.js";
import { jobMemory } from "./job-memory.js";
import { latency } from "./latency.js";
import { logView } from "./log-view.js";
import { memory } from "./memory.js";
import { noOp } from "./no-op.js";
import { push } from "./push.js";
import { requests } from "./requests.js";
import { SOAK_MINUTES, soak } from "./soak.js";
import { state } from "./state.js";
import { tunnel } from "./tunnel.js";
import { unplaceable } from "./unplaceable.js";

const SPEED = {
  drain,
  "no-op": noOp,
  latency,
  cancel,
  capture,
  "job-memory": jobMemory,
  "idle-memory": idleMemory,
  cli,
  agents,
  "idle-agents": idleAgents,
  unplaceable,
  history,
  endurance,
};
const BENCHMARKS: Record<string, (lab: BenchLab) => Promise<BenchResult>> = {
  ...SPEED,
  isolation,
  memory,
  files,
  growth,
  state,
  cloud,
  push,
  requests,
  backlog,
  "fair-share": fairShare,
  batch,
  chain,
  "log-view": logView,
  tunnel,
  soak,
};
const GROUPS: Record<string, string[]> = {
  speed: Object.keys(SPEED),
  // The soak takes longer than all the others together, so it runs only when it is named.
  all: Object.keys(BENCHMARKS).filter((name) => name !== "soak"),
};
const LONGEST_MINUTES = 20;

const { names, scale, chartFile } = readArguments();
const machine = `Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0].model}`;
const heading = scale < 1 ? `TRIAL at ${scale} of the full sizes: the figures mean nothing. ${machine}` : machine;
const panels: Panel[] = [];
let current: BenchLab | undefined;
let interrupted = false;
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
  process.on(signal, () => {
    interrupted = true;
    void Promise.resolve(current?.close()).finally(() => process.exit(1));
  });
}

console.log(heading);
for (const name of names) if (!interrupted) await run(name);
if (chartFile && !interrupted) {
  if (panels.length > 0) writeFileSync(chartFile, renderChart(panels, heading));
  console.log(panels.length > 0 ? `\nwrote ${chartFile}` : "\nno chart: none of these benchmarks has a part in it");
}
// The exit is explicit because a benchmark that timed out may still be waiting for something.
process.exit(interrupted ? 1 : process.exitCode);

async function run(name: string) {
  const lab = new BenchLab(scale);
  current = lab;
  const started = performance.now();
  const report = (verdict: string, lines: string[]) => {
    const seconds = Math.round((performance.now() - started) / 1000);
    if (!interrupted) console.log([`\n${name}: ${verdict} (took ${seconds} s)`, ...lines].join("\n  "));
  };
  const minutes = LONGEST_MINUTES + (name === "soak" ? SOAK_MINUTES : 0);
  const overdue = new Promise<never>((_, reject) => {
    setTimeout(() => reject(new Error(`it took over ${minutes} minutes`)), minutes * 60_000);
  });
  try {
    const { lines, met, panel } = await Promise.race([BENCHMARKS[name](lab), overdue]);
    if (panel) panels.push(panel);
    report(formatVerdict(lab, met), [...lab.missing, ...lines]);
    if (lab.missing.size > 0 || (scale === 1 && !met)) process.exitCode = 1;
  } catch (error) {
    report("FAILED", [inspect(error)]);
    process.exitCode = 1;
  } finally {
    await lab.close();
  }
}

function formatVerdict({ missing }: BenchLab, met: boolean) {
  if (missing.size > 0) return "NOT JUDGED, since a peer is missing";
  if (scale < 1) return "a trial, which judges no target";
  return met ? "target met" : "target MISSED";
}

function readArguments() {
  try {
    const options = { scale: { type: "string", default: "1" }, chart: { type: "string" } } as const;
    const { values, positionals } = parseArgs({ options, allowPositionals: true });
    const choices = [...Object.keys(GROUPS), ...Object.keys(BENCHMARKS)];
    const unknown = positionals.find((name) => !choices.includes(name));
    if (unknown !== undefined) throw new Error(`there is no benchmark ${unknown}; choose from ${choices.join(", ")}`);
    const scale = Number(values.scale);
    if (!(scale > 0 && scale <= 1)) throw new Error("--scale must be above 0 and at most 1, such as 0.02");
    const names = (positionals.length > 0 ? positionals : ["all"]).flatMap((name) => GROUPS[name] ?? name);
    return { names, scale, chartFile: values.chart };
  } catch (error) {
    console.error(getErrorMessage(error));
    process.exit(2);
  }
}
