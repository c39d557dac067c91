import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { codeOf, messageOf } from "../../model/errors.js";
import { Exits } from "./exits.js";
import { type Launcher, launchFailure, shareOutput } from "./launcher.js";
import type { Libc } from "./libc.js";
import { PosixSpawn } from "./posix-spawn.js";

/** For Linux, where it costs a fraction of what Node's own way does. */
export function spawnLauncher(libc: Libc): Launcher {
  const spawner = new PosixSpawn(libc);
  const exits = new Exits(libc);
  return (step) => {
    let out: { reader: number; writer: number } | undefined;
    let err: typeof out;
    let pid: number;
    try {
      out = spawner.pipe();
      err = spawner.pipe();
      for (const { writer } of [out, err]) shareOutput(step, writer);
      pid = spawner.start(step, out.writer, err.writer);
    } catch (error) {
      for (const pipe of [out, err]) if (pipe) closeSync(pipe.reader);
      const exited = Promise.resolve(launchFailure(step, codeOf(error) ?? messageOf(error)));
      return { pid: undefined, stdout: undefined, stderr: undefined, exited };
    } finally {
      for (const pipe of [out, err]) if (pipe) closeSync(pipe.writer);
    }
    return { pid, stdout: streamOf(out.reader), stderr: streamOf(err.reader), exited: exits.of(pid) };
  };
}

function streamOf(fd: number): Socket {
  return new Socket({ fd, readable: true, writable: false });
}
