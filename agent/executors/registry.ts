// The only file that names the executors. To add one, give it a folder that implements common/executor.ts, and list its
// type and its settings here.
import { getErrorMessage } from "../../model/errors.js";
import { toAllocationKey } from "../../model/ids.js";
import type { Feature } from "../../model/spec/features.js";
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { locateExecutorFolder } from "../data-folder/layout.js";
import type { Journal } from "../supervisor/common/journal.js";
import { removeTree } from "../system/remove-tree.js";
import type { Executor, ExecutorAttempt, ExecutorType, JobPolicy, LeftoverTest } from "./common/executor.js";
import { CONTAINER_EXECUTOR, type ContainerSettings } from "./container/executor.js";
import { HostExecutor } from "./host/executor.js";
import type { LimitSettings } from "./host/limits.js";
import type { IsolationOptions } from "./host/setup.js";

/** A job that asks for none of these runs on the host executor, which every agent has. */
const EXECUTOR_TYPES: ExecutorType<ExecutorSettings>[] = [CONTAINER_EXECUTOR];

/** The values of the flags of `muster agent` that belong to the executors. */
export type ExecutorSettings = ContainerSettings & LimitSettings;

export type { IsolationOptions };

export interface ExecutorOptions {
  isolation: IsolationOptions;
  executorSettings: ExecutorSettings;
}

const SWEEP_INTERVAL_MS = 10 * 60_000;

/** Returns the name of the executor that a job asks for, or undefined for the host executor. */
export function chooseExecutorName(spec: JobSpec): string | undefined {
  const names = EXECUTOR_TYPES.filter((type) => type.isRequestedBy(spec)).map(({ name }) => name);
  if (names.length > 1) throw new Error(`it asks for more than one executor: ${names.join(", ")}`);
  return names[0];
}

/** Returns the name that `chooseExecutorName` gave for a recorded attempt. Version 0.1.0 stored only a flag. */
export function readExecutorName({ executor, reach }: Journal): string | undefined {
  return executor ?? (reach?.inContainer ? CONTAINER_EXECUTOR.name : undefined);
}

/** The executors of one agent. */
export class ExecutorRegistry {
  readonly #host: HostExecutor;
  readonly #byName = new Map<string, Executor>();

  /** Must be called in the data folder. Throws if a flag asks for something that does not work on this machine. */
  constructor({ isolation, executorSettings }: ExecutorOptions, agentEnvironment: Record<string, string>) {
    this.#host = new HostExecutor(isolation, executorSettings, agentEnvironment);
    for (const type of EXECUTOR_TYPES) {
      const executor = type.create(executorSettings, this.policy) ?? createUnavailableExecutor(type.whenDisabled);
      this.#byName.set(type.name, executor);
    }
  }

  get policy(): JobPolicy {
    return this.#host.policy;
  }

  get features(): Feature[] {
    return [...this.#byName.values(), this.#host].flatMap(({ features }) => features);
  }

  /** What the agent's owner should know about jobs that it cannot isolate or limit. */
  get warnings(): string[] {
    return this.#host.warnings;
  }

  /** An executor that is turned off or unknown refuses everything. Its jobs never fall back on the host executor. */
  get(name: string | undefined): Executor {
    if (name === undefined) return this.#host;
    return this.#byName.get(name) ?? createUnavailableExecutor(`has no executor named ${name}; upgrade it`);
  }

  /** Cleans up after an attempt that no supervisor saw to its end. Resolves with whether it is certainly gone. */
  async remove(name: string | undefined, attempt: ExecutorAttempt): Promise<boolean> {
    const isGone = await this.get(name).remove(attempt);
    // The folder may hold the job's secrets, so it goes even if its executor has since been turned off.
    if (name !== undefined) await removeTree(locateExecutorFolder(toAllocationKey(attempt))).catch(() => {});
    return isGone;
  }

  /** Sweeps now, and then at intervals, since an outage of a container engine or the like can make a removal fail. */
  keepSweeping(isLeftOver: LeftoverTest, warn: (message: string) => void): void {
    const sweep = () => {
      for (const [name, executor] of this.#byName) {
        executor.sweep(isLeftOver).catch((error) => {
          warn(`cannot remove what the ${name} executor has left: ${getErrorMessage(error)}`);
        });
      }
    };
    sweep();
    setInterval(sweep, SWEEP_INTERVAL_MS).unref();
  }
}

/** `refusal` completes the sentence "agent NAME ...". */
function createUnavailableExecutor(refusal: string): Executor {
  const reject = () => Promise.reject(new Error(`the agent ${refusal}`));
  return {
    features: [],
    findRefusal: () => refusal,
    prepare: reject,
    createPortLocator: () => ({ locate: reject }),
    remove: async () => false,
    sweep: async () => {},
  };
}
