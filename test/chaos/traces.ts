// Reads the files that job.sh writes.
import { existsSync, readFileSync } from "node:fs";
import type { Lab } from "../support/lab.js";
import { fromUptime } from "./clock.js";
import type { Note, Streams } from "./evidence.js";

export function hasStarted(lab: Lab, name: string) {
  return existsSync(lab.path("traces", name));
}

export function readTrace(lab: Lab, name: string): Note[] {
  const lines = readIfThere(lab.path("traces", name)).toString().split("\n").slice(0, -1);
  return lines.map((line) => {
    const [uptime, attempt, pid, stdout, stderr, event, ...details] = line.split(" ");
    return {
      at: fromUptime(uptime),
      attempt: Number(attempt),
      pid: Number(pid),
      bytes: { stdout: Number(stdout), stderr: Number(stderr) },
      event: event as Note["event"],
      details,
    };
  });
}

export function readPrinted(lab: Lab, name: string, attempt: number): Streams {
  const copy = lab.path("printed", `${name}.${attempt}`);
  return { stdout: readIfThere(`${copy}.stdout`), stderr: readIfThere(`${copy}.stderr`) };
}

function readIfThere(path: string) {
  return existsSync(path) ? readFileSync(path) : Buffer.alloc(0);
}
