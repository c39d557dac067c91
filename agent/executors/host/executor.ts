import { resolve } from "node:path";
import { toAllocationKey } from "../../../model/ids.js";
import type { Feature } from "../../../model/spec/features.js";
import { Confinement } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import { removeCgroup } from "../../system/job-cgroup.js";
import { listPrivatePaths } from "../../system/private-paths.js";
import type {
  Executor,
  ExecutorAttempt,
  JobPolicy,
  PortLocator,
  PrepareRequest,
  StepWrapper,
} from "../common/executor.js";
import type { Isolation } from "./isolation.js";
import { type CgroupLimiter, type LimitSettings, setUpLimiter } from "./limits.js";
import { type AvailableIsolations, type IsolationOptions, listOwnPrivatePaths, setUpIsolations } from "./setup.js";

/** Runs jobs as processes of the agent's own machine, each under the isolation that its grant requires. */
export class HostExecutor implements Executor {
  readonly policy: JobPolicy;
  readonly #available: AvailableIsolations;
  readonly #limiter: CgroupLimiter | undefined;
  readonly #limitsFailure: string | undefined;

  /** Must be called in the data folder. Throws if `--sandbox` or `--job-user` does not work on this machine. */
  constructor(options: IsolationOptions, settings: LimitSettings, agentEnvironment: Record<string, string>) {
    const { limiter, failure } = setUpLimiter(settings);
    this.#limiter = limiter;
    this.#limitsFailure = failure;
    const home = resolve(agentEnvironment.HOME ?? "/");
    this.#available = setUpIsolations(options, home);
    // All of an agent's isolations have the same account and variables.
    const { standard } = this.#available;
    this.policy = {
      account: standard?.account,
      isSandboxed: options.sandbox,
      environment: { ...agentEnvironment, ...standard?.environment },
      findHiddenPaths: () => standard?.findHiddenPaths?.() ?? [],
      listPrivatePaths: () =>
        listPrivatePaths({ hidden: listOwnPrivatePaths(options), recordsFolder: options.recordsFolder, home }),
    };
  }

  get features(): Feature[] {
    const { standard, strict, none, failure } = this.#available;
    const features: Feature[] = none ? ["host-access"] : [];
    if (standard) features.push("isolation");
    else if (!failure) features.push("no-isolation");
    if (standard && !strict) features.push("account-only");
    if (this.#limiter) features.push("limits");
    return features;
  }

  get warnings(): string[] {
    const { standard, failure } = this.#available;
    const consequence = standard
      ? "jobs are not isolated from each other, so it takes no planners' plans"
      : "cannot isolate jobs, so it takes only admins' jobs";
    return [
      ...(failure ? [`${consequence}: ${failure}`] : []),
      ...(this.#limitsFailure ? [`cannot limit the cpu and memory of jobs: ${this.#limitsFailure}`] : []),
    ];
  }

  findRefusal(spec: JobSpec, confinement: Confinement): string | undefined {
    const isolation = chooseIsolation(this.#available, spec, confinement);
    if (isolation) return isolation.findRefusal(spec);
    return `cannot isolate it as it must be (${this.#available.failure ?? "it was started with --no-isolation"})`;
  }

  async prepare({ attempt, spec, confinement, mustNotBeKilled }: PrepareRequest): Promise<StepWrapper> {
    const isolation = chooseIsolation(this.#available, spec, confinement);
    if (!isolation) throw new Error(`the agent ${this.findRefusal(spec, confinement)}`);
    const { description, offerFixedPath, wrap } = isolation;
    const isUnconfined = isolation === this.#available.none;
    const { environment } = this.policy;
    const wrapper = { description, offerFixedPath, wrap, isUnconfined, environment, temporaryPaths: [] };
    const { resources } = spec;
    const limiter = this.#limiter;
    if (!limiter || mustNotBeKilled || !(resources.cpu || resources.memory)) return wrapper;
    const { cgroup, confine } = limiter.plan(toAllocationKey(attempt), resources);
    return { ...wrapper, cgroup, wrap: (command, access) => confine(wrap(command, access)) };
  }

  createPortLocator(): PortLocator {
    return { locate: async () => "machine" };
  }

  /** Besides its cgroup, a job here consists only of processes, which the agent kills by itself under any executor. */
  async remove(attempt: ExecutorAttempt): Promise<boolean> {
    await removeCgroup(this.#limiter?.locate(toAllocationKey(attempt)) ?? []);
    return true;
  }

  async sweep(): Promise<void> {}
}

/** Returns undefined if the job must be confined in a way that the agent does not have. */
export function chooseIsolation(
  { standard, strict, none }: AvailableIsolations,
  { noIsolation }: JobSpec,
  confinement: Confinement,
): Isolation | undefined {
  const mayRunUnisolated = confinement === Confinement.NONE || confinement === Confinement.UNSPECIFIED;
  if (none && mayRunUnisolated && (noIsolation || !standard)) return none;
  return confinement === Confinement.STRICT ? strict : standard;
}
