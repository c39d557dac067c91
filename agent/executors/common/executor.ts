// An executor decides where a job's commands run: on the agent's machine, in a container, and so on. Each has a folder
// beside this one, and is named only in ../registry.ts. An attempt goes through these stages:
//
// 1. Prepare. `findRefusal` accepts the job, and `prepare` gets whatever its steps need, such as an image.
// 2. Control. `StepWrapper.wrap` turns each command into a `Step`. That is plain data, with the command lines that start,
//    enter, stop and remove it, because the supervisor must be able to do all that while no agent runs.
// 3. Address. `createPortLocator` tells probes and tunnels where the job's ports are.
// 4. Remove. The supervisor cleans up after each step. `remove` does so for an attempt that no supervisor saw to its end.
// 5. Sweep. `sweep` removes whatever a crash or a reboot has left.
//
// No method is optional, so a new executor cannot leave out a stage by accident.
import type { AllocationId } from "../../../model/ids.js";
import type { Feature } from "../../../model/spec/features.js";
import type { Confinement } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { ProcessInvocation, Step } from "../../supervisor/common/protocol.js";
import type { JobCgroup } from "../../system/job-cgroup.js";

/** An executor that a job asks for by a field of its spec, and that the agent's owner turns on with a flag. */
export interface ExecutorType<Settings> {
  /** Journals store this name, so it must never change. */
  name: string;
  isRequestedBy(spec: JobSpec): boolean;
  /** Returns undefined if the owner has not turned it on. Throws if they have, and it does not work on this machine. */
  create(settings: Settings, policy: JobPolicy): Executor | undefined;
  /** Completes the sentence "agent NAME ...", for an agent that was started without it. */
  whenDisabled: string;
}

export interface Executor {
  /** What the agent registers with the server, which then offers it the jobs that need these features. */
  features: Feature[];
  /** Returns why it cannot run the job, as words that complete the sentence "agent NAME ...". */
  findRefusal(spec: JobSpec, confinement: Confinement): string | undefined;
  /** May take long. It must be safe to repeat, and reject soon after the request's signal aborts. */
  prepare(request: PrepareRequest): Promise<StepWrapper>;
  createPortLocator(attempt: ExecutorAttempt): PortLocator;
  /** Resolves with true only if it is certain that nothing of the attempt still runs in this executor. */
  remove(attempt: ExecutorAttempt): Promise<boolean>;
  /** Removes what `isLeftOver` selects, among what was made from this data folder. Other agents' things must stay. */
  sweep(isLeftOver: LeftoverTest): Promise<void>;
}

/** What the agent's flags say about every job's rights. No executor may give a job more. */
export interface JobPolicy {
  /** The account that jobs run as, if it is not the agent's own. */
  account: JobAccount | undefined;
  /** Jobs have no capabilities, and whatever a step writes outside the job's folders is discarded when it ends. */
  isSandboxed: boolean;
  /** The variables that a job on the agent's machine starts from. */
  environment: Record<string, string>;
  /** Returns the real paths that isolated jobs do not see, though they may lie inside a job's `workdir`. */
  findHiddenPaths(): string[];
  /** Lists the files and folders that no job may be shown, whether or not this agent isolates jobs. */
  listPrivatePaths(): string[];
}

export interface JobAccount {
  name: string;
  uid: number;
  gid: number;
  home: string;
}

/** An allocation, and the ID that the agent had when it took it. */
export type ExecutorAttempt = AllocationId & { agentId: string };

export type LeftoverTest = (agentId: string, allocationKey: string) => boolean;

export interface PrepareRequest {
  attempt: ExecutorAttempt;
  spec: JobSpec;
  confinement: Confinement;
  /** The GPUs that are reserved for the attempt. Undefined on an agent that has none. */
  gpus: string[] | undefined;
  /** Killing the job would do more harm than letting it use more than it asked for. */
  mustNotBeKilled: boolean;
  /** The job's TMPDIR. */
  temp: string;
  /**
   * A path for a folder that the job cannot reach. An executor that makes the folder lists it in `temporaryPaths`. The
   * agent removes it after a crash too, so it may hold the job's secrets.
   */
  privateFolder: string;
  /** Adds a line to the job's stderr at once, so that its user can follow a long download. */
  reportProgress(line: string): void;
  signal: AbortSignal;
}

/** Turns the commands of one attempt into steps for the supervisor. */
export interface StepWrapper {
  /** Names the executor and its settings, for `--debug`. */
  description: string;
  /** Identifies the contents of the image that the steps run in, if there is one. */
  imageId?: string;
  /** The variables that the job starts from. */
  environment: Record<string, string>;
  /** The job has all the rights of the agent itself. */
  isUnconfined?: boolean;
  /** The cgroup that `wrap` puts the steps in, if it does. */
  cgroup?: JobCgroup;
  /** Paths to remove as soon as the attempt's processes are gone. */
  temporaryPaths: string[];
  /** Gets ready to show the job's folder at a path that other jobs use at the same time. Returns false if it cannot. */
  offerFixedPath(path: string): boolean;
  wrap(command: StepCommand, access: DiskAccess): Step;
}

export interface StepCommand extends ProcessInvocation {
  /** What the supervisor will give the step as its stdin, if not /dev/null. */
  stdin?: "pipe" | "terminal";
}

/** What a step needs of the disk, as absolute paths. */
export interface DiskAccess {
  /** Holds `temp` and, unless the job has a `workdir`, `folder`. The job may remove or replace either of those. */
  root: string;
  folder: string;
  /** A second path for `folder`, under /tmp, which `offerFixedPath` has accepted. `folder` then has an `INNER_TEMP`. */
  fixedPath?: string;
  temp: string;
  /** A second path for `temp`, under /tmp. On the agent's machine it leads there through a link. */
  shortTemp?: string;
  /** Files and folders to show read-only, such as the job's secret files. */
  readable: string[];
}

export interface PortLocator {
  /**
   * Resolves with "machine" for a job that shares the network of the agent's machine, where the agent must still tell
   * its listeners from other programs'. Rejects, with a message for the user, if the port cannot be reached.
   */
  locate(port: number): Promise<PortAddress | "machine">;
}

/** Where the agent reaches a port of a job. */
export interface PortAddress {
  /** The job may listen on any one of these. */
  hosts: string[];
  port: number;
  /** A proxy is in between, which may accept a connection and then hang up, because the job does not listen. */
  mayBeProxy?: boolean;
}
