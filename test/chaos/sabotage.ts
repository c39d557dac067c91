import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The texts must match the bundler's output, and not the source. */
export const SABOTAGES = {
  /** The supervisor is given no lease, so a fenced attempt runs on when its agent is cut off. */
  fencing: [{ find: "grant.spec?.fence ? this.#leaseEnd : void 0", put: "undefined" }],
  /** The server ignores the starts of claims, and takes a claimed job's first exit for its return. */
  claims: [
    { find: "moves.push(buildClaimStartMove(job, startedMsAgo));", put: ";" },
    {
      find: "isAllocated && isGivenBack(outcome, Number(position))",
      put: 'isAllocated && (outcome.result.case !== "exit" || (globalThis[job.id] = !globalThis[job.id]))',
    },
  ],
  /** The server ignores the offsets of an upload, so whatever is sent twice is stored twice. */
  "log-offsets": [{ find: "log[end] - Number(record.offset)", put: "0" }],
  /** The agent saves no state, and does not report that. */
  state: [{ find: ".saveState(content) :", put: " && void 0 :" }],
};

export type Sabotage = keyof typeof SABOTAGES;

/** Breaks a copy of the build. */
export function sabotage(dist: string, name: Sabotage) {
  for (const patch of SABOTAGES[name]) applyPatch(dist, name, patch);
}

function applyPatch(dist: string, name: Sabotage, { find, put }: { find: string; put: string }) {
  const folder = join(dist, "program");
  const files = readdirSync(folder)
    .filter((file) => file.endsWith(".cjs"))
    .map((file) => ({ path: join(folder, file), pieces: readFileSync(join(folder, file), "utf8").split(find) }))
    .filter(({ pieces }) => pieces.length > 1);
  const times = files.reduce((sum, { pieces }) => sum + pieces.length - 1, 0);
  if (times !== 1) {
    throw new Error(
      `sabotage ${name} no longer applies: dist/program has "${find}" ${times} times, not once; update test/chaos/sabotage.ts`,
    );
  }
  for (const { path, pieces } of files) writeFileSync(path, pieces.join(put));
}
