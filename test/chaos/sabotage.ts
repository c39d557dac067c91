import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const SABOTAGES = {
  /** The supervisor is given no lease, so a fenced attempt runs on when its agent is cut off. */
  fencing: {
    file: "agent/attempts/attempt.js",
    find: "grant.spec?.fence ? this.#leaseEnd : undefined",
    put: "undefined",
  },
  /** The server ignores the offsets of an upload, so whatever is sent twice is stored twice. */
  "log-offsets": {
    file: "server/logs/splice.js",
    find: "log[end] - Number(record.offset)",
    put: "0",
  },
};

export type Sabotage = keyof typeof SABOTAGES;

/** Breaks a copy of the build. */
export function sabotage(dist: string, name: Sabotage) {
  const { file, find, put } = SABOTAGES[name];
  const pieces = readFileSync(join(dist, file), "utf8").split(find);
  if (pieces.length !== 2) {
    throw new Error(
      `sabotage ${name} no longer applies: dist/${file} has "${find}" ${pieces.length - 1} times, not once; update test/chaos/sabotage.ts`,
    );
  }
  writeFileSync(join(dist, file), pieces.join(put));
}
