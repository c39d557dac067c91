import { join } from "node:path";
import type { CommandControl } from "../../supervisor/common/protocol.js";
import type { ContainerEngine } from "./engine.js";
import { buildStopScript } from "./init.js";

export interface ContainerHandle {
  engine: ContainerEngine;
  name: string;
  /** The shell that is the container's first process. Undefined for an image that has none. */
  shell: string | undefined;
  /** The folder in which the engine's client runs. */
  privateFolder: string;
}

/** What both engines say, in some letter case, of a container that is gone. */
export const NO_SUCH_CONTAINER = "no such container";

/**
 * A Go template with which either engine prints a `CommandState`. A container that never started has Go's zero time, in
 * the year 0001. Podman calls a container that has ended "stopped" until it has cleaned up after it.
 */
const STATE_TEMPLATE = `{ ${[
  '"hasStarted": {{ne (printf "%.4s" .State.StartedAt) "0001"}}',
  '"isRunning": {{.State.Running}}',
  '"hasExited": {{eq .State.Status "exited" "stopped"}}',
  '"exitCode": {{.State.ExitCode}}',
  '"outOfMemory": {{.State.OOMKilled}}',
].join(", ")} }`;

/** Returns the command lines with which the supervisor signals, inspects and removes a step's container. */
export function buildControl(container: ContainerHandle, stopSignal: string): CommandControl {
  const { engine, name, shell, privateFolder } = container;
  const { program } = engine;
  const buildKillArgv = (signal: string) => [program, "kill", `--signal=${signal}`, name];
  return {
    names: { instance: "container", manager: "the engine" },
    stop: shell ? [program, "exec", name, shell, "-c", buildStopScript(stopSignal)] : buildKillArgv(stopSignal),
    kill: buildKillArgv("SIGKILL"),
    state: [program, "container", "inspect", `--format=${STATE_TEMPLATE}`, name],
    remove: [program, ...buildRemoveArgs(name)],
    alreadyRemovedText: NO_SUCH_CONTAINER,
    // Podman exits 126 or 127 for some failures of its own. Behind a shell, the job's command can never be their cause.
    startsCommandDirectly: shell === undefined,
    // Podman 4 does not always learn of a lack of memory, but its monitor leaves this file in the client's folder.
    outOfMemoryFile: join(privateFolder, "oom"),
    usageFile: locateUsageFile(privateFolder),
    identify: [program, "container", "inspect", "--format={{.State.Pid}} {{.ID}}", name],
  };
}

export function locateUsageFile(privateFolder: string): string {
  return join(privateFolder, "usage");
}

export function buildRemoveArgs(name: string): string[] {
  return ["rm", "--force", "--volumes", name];
}
