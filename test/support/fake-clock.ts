import { execFileSync } from "node:child_process";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import type { TestContext } from "vitest";
import { needs, needsProgram } from "./fixtures.js";
import type { Lab } from "./lab.js";

/** A wall clock that a test can set, for the processes that get `env`. Their monotonic clock stays true. */
export function newFakeClock(context: TestContext, lab: Lab, hoursOff: number) {
  needs(context, process.platform === "linux", "Linux");
  // The library is loaded directly, because the faketime program forks, and fixes the offset for good.
  const library = execFileSync(needsProgram(context, "faketime"), ["-m", "-f", "+0", "printenv", "LD_PRELOAD"]);
  const file = lab.path("clock");
  const set = (hours: number) => {
    writeFileSync(`${file}.new`, `${hours < 0 ? "" : "+"}${hours}h\n`);
    renameSync(`${file}.new`, file);
  };
  set(hoursOff);
  // A process that is killed leaves the library's shared memory behind.
  lab.onClose(() => {
    for (const { pid } of lab.procs)
      for (const name of ["faketime_shm", "sem.faketime_sem"]) rmSync(`/dev/shm/${name}_${pid}`, { force: true });
  });
  const env = {
    LD_PRELOAD: library.toString().trim(),
    FAKETIME_TIMESTAMP_FILE: file,
    FAKETIME_NO_CACHE: "1",
    FAKETIME_DONT_FAKE_MONOTONIC: "1",
  };
  return { env, set };
}
