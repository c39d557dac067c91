import { closeSync } from "node:fs";
import { Socket } from "node:net";
import { getErrorCode, getErrorMessage } from "../../../model/errors.js";
import type { Step, TerminalSize } from "../common/protocol.js";
import { ExitCollector } from "./exits.js";
import {
  buildLaunchFailure,
  createUnstartedChild,
  giveOutputToJobUser,
  type LaunchedProcess,
  type Launcher,
} from "./launcher.js";
import { LazyPipe } from "./lazy-pipe.js";
import type { Libc } from "./libc.js";
import { PosixSpawn } from "./posix-spawn.js";
import { PseudoTerminal } from "./terminal.js";

/** Starts steps with posix_spawn on Linux, which costs a fraction of Node's fork. */
export function createSpawnLauncher(libc: Libc): Launcher {
  const spawner = new PosixSpawn(libc);
  const exits = new ExitCollector(libc);

  function watchExit(pid: number) {
    const exit = exits.waitFor(pid);
    return { exited: exit.then(({ result }) => result), usage: exit.then(({ usage }) => usage) };
  }

  function launchWithPipes(step: Step, hasInput: boolean): LaunchedProcess {
    const ownEnds: number[] = [];
    const childEnds: number[] = [];
    const openPipe = (ownEnd: "reader" | "writer") => {
      const { reader, writer } = spawner.pipe();
      const ends = ownEnd === "reader" ? { own: reader, child: writer } : { own: writer, child: reader };
      ownEnds.push(ends.own);
      childEnds.push(ends.child);
      giveOutputToJobUser(step, writer);
      return ends;
    };
    try {
      const [out, err, input] = [openPipe("reader"), openPipe("reader"), hasInput ? openPipe("writer") : undefined];
      const reportPipe = step.reportsEnd ? openPipe("reader") : undefined;
      const pid = spawner.start(step, input?.child ?? "/dev/null", out.child, err.child, reportPipe?.child);
      const report = reportPipe && toReadable(reportPipe.own);
      const stdin = input && new Socket({ fd: input.own, readable: false, writable: true });
      return {
        pid,
        stdin,
        stdout: new LazyPipe(libc, out.own),
        stderr: new LazyPipe(libc, err.own),
        report,
        ...watchExit(pid),
      };
    } catch (error) {
      for (const end of ownEnds) closeSync(end);
      throw error;
    } finally {
      for (const end of childEnds) closeSync(end);
    }
  }

  function launchOnTerminal(step: Step, size: TerminalSize): LaunchedProcess {
    const terminal = new PseudoTerminal(libc, size);
    let reportPipe: ReturnType<PosixSpawn["pipe"]> | undefined;
    try {
      reportPipe = step.reportsEnd ? spawner.pipe() : undefined;
      giveOutputToJobUser(step, terminal.device);
      // Opening the device by its path makes it the session's controlling terminal. A wrapped step only inherits it, so
      // that the command's own session can take it.
      const pid = spawner.start(step, step.depth ? terminal.device : terminal.path, 0, 0, reportPipe?.writer);
      const report = reportPipe && toReadable(reportPipe.reader);
      const { exited: result, usage } = watchExit(pid);
      const exited = result.finally(() => terminal.close());
      const resize = (size: TerminalSize) => terminal.resize(size);
      return { pid, stdin: terminal.input, stdout: terminal.output, stderr: undefined, report, exited, usage, resize };
    } catch (error) {
      terminal.close();
      if (reportPipe) closeSync(reportPipe.reader);
      throw error;
    } finally {
      if (reportPipe) closeSync(reportPipe.writer);
    }
  }

  return (step, input) => {
    try {
      return typeof input === "object" ? launchOnTerminal(step, input) : launchWithPipes(step, input === "pipe");
    } catch (error) {
      return createUnstartedChild(buildLaunchFailure(step, getErrorCode(error) ?? getErrorMessage(error)));
    }
  };
}

function toReadable(fd: number): Socket {
  return new Socket({ fd, readable: true, writable: false });
}
