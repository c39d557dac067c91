import { copyFileSync, mkdirSync, mkdtempSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import type { Lab } from "../support/lab.js";
import type { Violation } from "./checker.js";
import { now } from "./clock.js";
import type { Evidence } from "./evidence.js";

/** Saves what explains a failure from the lab, which is about to be deleted. Returns the folder. */
export function keepEvidence(lab: Lab, verdict?: { evidence: Evidence; violations: Violation[] }) {
  // Beside the lab, so that folders can be moved.
  const folder = mkdtempSync(lab.path("../muster-chaos-"));
  for (const name of ["traces", "printed"]) renameSync(lab.path(name), join(folder, name));
  keepProcessLogs(lab, join(folder, "logs"));
  if (!verdict) return folder;

  const { jobs, ...run } = verdict.evidence;
  const save = (name: string, value: unknown) => writeFileSync(join(folder, name), JSON.stringify(value, asText, 1));
  save("run.json", { bootedAt: new Date(Date.now() - now()), violations: verdict.violations, ...run });
  const accused = new Set(verdict.violations.map(({ job }) => job));
  for (const job of jobs) if (accused.has(job.name)) save(`${job.name}.json`, job);
  return folder;
}

function keepProcessLogs(lab: Lab, folder: string) {
  mkdirSync(folder);
  for (const [index, { argv, stdout, stderr }] of lab.procs.entries()) {
    const dataDir = argv.find((word) => word.startsWith("--data-dir="));
    writeFileSync(join(folder, `${basename(dataDir ?? argv[0])}.${index}.log`), stdout + stderr);
  }
  // PostgreSQL and the supervisors write to files of their own.
  for (const owner of readdirSync(lab.dir).filter((name) => /^(postgres|agent)-/.test(name))) {
    for (const name of readdirSync(lab.path(owner)).filter((file) => file.endsWith(".log"))) {
      copyFileSync(lab.path(owner, name), join(folder, `${owner}.${name}`));
    }
  }
}

function asText(this: Record<string, unknown>, key: string, value: unknown) {
  const original = this[key];
  return Buffer.isBuffer(original) ? original.toString("latin1") : value;
}
