import { readFileSync } from "node:fs";
import type { JobInit } from "../client/index.js";
import type { Lab } from "../test/support/lab.js";
import { TestServer } from "../test/support/server.js";

/** A server on the embedded database and one agent, with the settings that users get. */
export async function startMuster(lab: Lab) {
  const server = await TestServer.create(lab, { heartbeatMs: 10_000, agentTimeoutMs: 300_000 });
  return { server, agent: await server.agent({ concurrency: 8 }) };
}

export function command(...argv: string[]): JobInit {
  return { kind: { case: "command", value: { argv } } };
}

export function percentile(values: number[], share: number) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export function peakOf(pid: number | undefined) {
  try {
    return Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024;
  } catch {
    return Number.NaN;
  }
}
