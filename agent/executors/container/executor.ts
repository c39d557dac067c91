import { mkdir } from "node:fs/promises";
import { getErrorMessage } from "../../../model/errors.js";
import { toAllocationKey } from "../../../model/ids.js";
import { MOUNT_FEATURE_PREFIX, type Mount } from "../../../model/mounts.js";
import type { Feature } from "../../../model/spec/features.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type {
  Executor,
  ExecutorAttempt,
  ExecutorType,
  JobPolicy,
  LeftoverTest,
  PortLocator,
  PrepareRequest,
  StepWrapper,
} from "../common/executor.js";
import { buildRemoveArgs, NO_SUCH_CONTAINER } from "./control.js";
import { withoutProxySettings } from "./docker-config.js";
import {
  type ContainerEngine,
  type ContainerEngineName,
  EngineError,
  findContainerEngine,
  runEngine,
} from "./engine.js";
import { buildCommonFlags, buildPrivilegeFlags } from "./flags.js";
import { type Image, ImagePuller } from "./image-puller.js";
import { OfferedMounts } from "./offered-mounts.js";
import { PublishedPorts } from "./ports.js";
import { wrapInContainer } from "./steps.js";

export interface ContainerSettings {
  containerEngine?: ContainerEngineName;
  mount?: Map<string, Mount>;
}

export const CONTAINER_EXECUTOR: ExecutorType<ContainerSettings> = {
  name: "container",
  isRequestedBy: ({ image }) => image !== "",
  create: ({ containerEngine, mount }, policy) =>
    containerEngine && new ContainerExecutor(findContainerEngine(containerEngine), policy, mount),
  whenDisabled: "no longer runs containers; start it with --container-engine, or submit the job again",
};

const CONTAINER_NAME = /^muster-(agent_[0-9a-z]+)-(job_[0-9a-z]+\.\d+)$/;
const LIST_SHELLS_SCRIPT = "echo /bin/sh; if [ -x /bin/bash ]; then echo /bin/bash; fi";
const PROGRAM_NOT_FOUND = 127;

/** Runs each step of a job in a Docker or Podman container. It must be made in the data folder. */
export class ContainerExecutor implements Executor {
  readonly features: Feature[];
  readonly #mounts: OfferedMounts;
  readonly #puller: ImagePuller;
  readonly #shellsByImageId = new Map<string, Promise<string[]>>();
  /**
   * Tells this agent's containers from those of a copy of its data folder, which has the same agent ID. Characters such
   * as a comma are replaced, because the engine's filter would take one for a separator.
   */
  readonly #folderLabel = `muster.folder=${process.cwd().replace(/[^\w/.-]/g, "_")}`;

  constructor(
    private readonly engine: ContainerEngine,
    private readonly policy: JobPolicy,
    mounts = new Map<string, Mount>(),
  ) {
    this.#mounts = new OfferedMounts(mounts, policy);
    this.features = ["containers", ...this.#mounts.names.map((name): Feature => `${MOUNT_FEATURE_PREFIX}${name}`)];
    this.#puller = new ImagePuller(engine);
  }

  /** A container confines a command enough for any grant that the server gives to one. */
  findRefusal({ kind, workdir }: JobSpec): string | undefined {
    if (kind.case === "command" && !workdir) return undefined;
    return "runs only commands in containers, each in a folder of its own";
  }

  async prepare(request: PrepareRequest): Promise<StepWrapper> {
    const { attempt, spec, gpus, temp, privateFolder, reportProgress, signal } = request;
    const mountFlags = this.#mounts.buildFlags(spec.mounts);
    const image = await this.#puller.fetch(spec.image, reportProgress, signal);
    await mkdir(privateFolder, { recursive: true, mode: 0o700 });
    const engine = await withoutProxySettings(this.engine, privateFolder);
    const shells = await this.#findShells(engine, image, attempt);
    const name = formatContainerName(attempt);
    const runArgs = [...this.#buildRunArgs(attempt), ...mountFlags];
    const template = { engine, name, runArgs, image, shells, spec, gpus, privateFolder };
    // The agent's PATH and HOME mean nothing in a container, and the image's own variables outrank the agent's.
    const defaults = Object.entries({ ...this.policy.environment, HOME: temp });
    const inherited = defaults.filter(([variable]) => variable !== "PATH" && !image.variables.includes(variable));
    return {
      description: `container of ${spec.image}`,
      imageId: image.id,
      environment: Object.fromEntries(inherited),
      temporaryPaths: [privateFolder],
      offerFixedPath: () => false,
      wrap: (command, access) => wrapInContainer(template, command, access),
    };
  }

  createPortLocator(attempt: ExecutorAttempt): PortLocator {
    return new PublishedPorts(this.engine, formatContainerName(attempt));
  }

  remove(attempt: ExecutorAttempt): Promise<boolean> {
    return this.#removeByName(formatContainerName(attempt)).then(
      () => true,
      () => false,
    );
  }

  async sweep(isLeftOver: LeftoverTest): Promise<void> {
    const args = ["ps", "--all", `--filter=label=${this.#folderLabel}`, "--format={{.Names}}"];
    const names = await runEngine(this.engine, args);
    for (const name of names.split("\n")) {
      // An image that was made from a job's container passes the label on to other containers, so the name must fit too.
      const [, agentId, key] = CONTAINER_NAME.exec(name) ?? [];
      if (agentId && key && isLeftOver(agentId, key)) await this.#removeByName(name);
    }
  }

  #buildRunArgs(attempt: ExecutorAttempt): string[] {
    const labels = [
      `muster.agent=${attempt.agentId}`,
      `muster.job=${attempt.jobId}`,
      `muster.attempt=${toAllocationKey(attempt)}`,
      this.#folderLabel,
    ];
    return [
      "run",
      `--name=${formatContainerName(attempt)}`,
      ...labels.map((label) => `--label=${label}`),
      ...buildCommonFlags(this.engine),
      ...buildPrivilegeFlags(this.engine, this.policy),
    ];
  }

  async #removeByName(name: string): Promise<void> {
    await runEngine(this.engine, buildRemoveArgs(name)).catch((error) => {
      if (!getErrorMessage(error).toLowerCase().includes(NO_SUCH_CONTAINER)) throw error;
    });
  }

  /** Returns those of /bin/sh and /bin/bash that an image has. That takes a trial container, so the answer is cached. */
  #findShells(engine: ContainerEngine, image: Image, attempt: ExecutorAttempt): Promise<string[]> {
    const shells = this.#shellsByImageId.get(image.id) ?? this.#runShellTrial(engine, image, attempt);
    this.#shellsByImageId.set(image.id, shells);
    return shells;
  }

  async #runShellTrial(engine: ContainerEngine, { id }: Image, attempt: ExecutorAttempt): Promise<string[]> {
    const flags = ["--rm", "--network=none", "--env=NVIDIA_VISIBLE_DEVICES=void", "--entrypoint=/bin/sh"];
    try {
      const printed = await runEngine(engine, [...this.#buildRunArgs(attempt), ...flags, id, "-c", LIST_SHELLS_SCRIPT]);
      return ["/bin/sh", "/bin/bash"].filter((shell) => printed.split("\n").includes(shell));
    } catch (error) {
      await this.remove(attempt);
      if (error instanceof EngineError && error.exitCode === PROGRAM_NOT_FOUND) return [];
      this.#shellsByImageId.delete(id);
      throw new Error(`the engine cannot start a container of its image: ${getErrorMessage(error)}`);
    }
  }
}

function formatContainerName(attempt: ExecutorAttempt): string {
  return `muster-${attempt.agentId}-${toAllocationKey(attempt)}`;
}
