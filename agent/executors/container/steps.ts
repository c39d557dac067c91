import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parseProbe } from "../../../model/probes.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import { SIDE_STEP_VARIABLE, type Step } from "../../supervisor/common/protocol.js";
import { AFTER_HOOK_VARIABLES } from "../../supervisor/common/results.js";
import type { DiskAccess, StepCommand } from "../common/executor.js";
import { buildControl, locateUsageFile } from "./control.js";
import type { ContainerEngine } from "./engine.js";
import { buildDetachFlag, buildGpuVariables, buildLimitFlags, buildMountFlags, buildPortFlags } from "./flags.js";
import type { Image } from "./image-puller.js";
import { buildExecScript, buildInitScript, USAGE_MOUNT } from "./init.js";
import { hasNonShellName, planVariableTransfer } from "./variables.js";

/** What the steps of one attempt have in common. They run one after another, each in a container of the same name. */
export interface ContainerTemplate {
  engine: ContainerEngine;
  name: string;
  /** The first arguments of the command that runs a container of that name. */
  runArgs: string[];
  image: Image;
  /** Those of /bin/sh and /bin/bash that the image has. */
  shells: string[];
  spec: JobSpec;
  gpus: string[] | undefined;
  /** The folder in which the engine's client runs, and finds the job's variables. */
  privateFolder: string;
}

const TERMINAL_FLAGS = ["--tty", "--env=TERM"];

/** The step's own process is the engine's client, which relays the container's output and exit code. */
export function wrapInContainer(template: ContainerTemplate, command: StepCommand, access: DiskAccess): Step {
  const { engine, name, runArgs, image, shells, spec, gpus, privateFolder } = template;
  const needsBash = shells.includes("/bin/bash") && hasNonShellName([...Object.keys(command.env), ...image.variables]);
  const shell = needsBash ? "/bin/bash" : shells[0];
  const variables = { ...command.env, ...buildGpuVariables(gpus) };
  const { envFileText, clientEnv, restoreScript } = planVariableTransfer(variables, shell !== undefined);
  const envFile = join(privateFolder, "env");
  writeFileSync(envFile, envFileText, { mode: 0o600 });
  const usageFile = locateUsageFile(privateFolder);
  writeFileSync(usageFile, "");
  // The container may run as another account. The folder keeps everyone else out.
  chmodSync(usageFile, 0o666);

  // With -p, bash takes no functions or options from the environment.
  const buildShellArgv = (script: string) => (shell ? [shell, needsBash ? "-pc" : "-c", script, "muster"] : []);
  const buildExecArgv = (flags: string[]) => [
    engine.program,
    "exec",
    "--interactive",
    buildDetachFlag(engine),
    ...flags,
    ...buildPassFlags([SIDE_STEP_VARIABLE]),
    name,
    ...buildShellArgv(buildExecScript(restoreScript)),
  ];
  const [entrypoint = "", ...args] = [
    ...buildShellArgv(buildInitScript(restoreScript, engine.isRootless)),
    ...command.argv,
  ];
  const ports = [...spec.ports, ...(spec.ready ? [parseProbe(spec.ready).port] : [])];
  return {
    argv: [
      engine.program,
      ...runArgs,
      ...(!shell && engine.hasInit ? ["--init"] : []),
      ...buildLimitFlags(engine, spec.resources, gpus ?? []),
      ...(spec.shmSize > 0 ? [`--shm-size=${spec.shmSize}`] : []),
      ...(command.stdin ? ["--interactive", buildDetachFlag(engine)] : []),
      ...(command.stdin === "terminal" ? TERMINAL_FLAGS : []),
      ...buildPortFlags(ports),
      ...buildMountFlags(access, privateFolder),
      `--volume=${usageFile}:${USAGE_MOUNT}:rw,z`,
      `--workdir=${command.cwd}`,
      `--env-file=${envFile}`,
      ...buildPassFlags([...Object.keys(clientEnv), ...AFTER_HOOK_VARIABLES]),
      // Podman parses an entrypoint that looks like JSON, so it always gets one that is.
      `--entrypoint=${engine.isPodman ? JSON.stringify([entrypoint]) : entrypoint}`,
      image.id,
      ...args,
    ],
    cwd: privateFolder,
    env: { ...engine.env, ...clientEnv },
    sideStepPrefix: { argv: buildExecArgv([]), terminalArgv: buildExecArgv(TERMINAL_FLAGS) },
    control: buildControl({ engine, name, shell, privateFolder }, spec.stopSignal),
  };
}

/** Has the client pass on these variables from its own environment. It leaves out any that it does not have. */
function buildPassFlags(names: string[]): string[] {
  return names.map((name) => `--env=${name}`);
}
