// Makes limits of a job's `cpu` and `memory`, through a cgroup for the attempt. A job that asks for neither gets none,
// since joining a cgroup costs more than a short job does.
import { rmdirSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";
import { getErrorMessage } from "../../../model/errors.js";
import type { Resources } from "../../../model/resources.js";
import { readCgroupLimits } from "../../machine/cgroups.js";
import { escapeEnvironment } from "../../supervisor/common/escaped-environment.js";
import type { Step } from "../../supervisor/common/protocol.js";
import { ignoreErrors } from "../../system/files.js";
import { applyCgroup, type JobCgroup } from "../../system/job-cgroup.js";
import { requireProgram } from "../../system/programs.js";
import { type CgroupParents, prepareCgroupParents } from "./cgroup-parents.js";

export interface LimitSettings {
  delegatedCgroup?: boolean;
}

const PERIOD_MICROSECONDS = 100_000;
// The kernel refuses a smaller quota.
const MIN_QUOTA_MICROSECONDS = 1000;
// A process joins before it runs anything of the job's, so none of its children can be left outside.
const JOIN_SCRIPT = 'until [ "$1" = -- ]; do echo $$ >"$1/cgroup.procs" || exit 125; shift; done; shift; exec "$@"';

/** Gives a limiter only if a command has run under limits here, and a failure only if the agent's owner expects one. */
export function setUpLimiter({ delegatedCgroup = false }: LimitSettings): {
  limiter?: CgroupLimiter;
  failure?: string;
} {
  try {
    const parents = prepareCgroupParents(delegatedCgroup);
    if (!parents) throw new Error("this machine has no cgroups for cpu and memory");
    const envProgram = requireProgram("env", "--delegated-cgroup", "coreutils", ["/usr/bin", "/bin"]);
    const limiter = new CgroupLimiter(parents, envProgram, readCgroupLimits().cpu);
    runTrial(limiter);
    return { limiter };
  } catch (error) {
    return { failure: delegatedCgroup ? getErrorMessage(error) : undefined };
  }
}

export class CgroupLimiter {
  /** `ownCores` is the most that the agent itself may use. */
  constructor(
    private readonly parents: CgroupParents,
    private readonly envProgram: string,
    private readonly ownCores: number,
  ) {}

  /** Lists every folder that an attempt's cgroup may have. */
  locate(key: string): string[] {
    return [...new Set([this.parents.memory, this.parents.cpu].flatMap((parent) => this.#listLevels(parent, key)))];
  }

  /** Returns the cgroup for the supervisor to make, and a function that has a step and its side steps join it. */
  plan(key: string, { cpu = 0, memory = 0 }: Resources): { cgroup: JobCgroup; confine(step: Step): Step } {
    const { parents } = this;
    // The memory tree is always joined, for the peak. Version 1 refuses a quota above the agent's own.
    const trees = [{ levels: this.#listLevels(parents.memory, key), files: listMemoryFiles(parents.version, memory) }];
    if (cpu > 0 && cpu < this.ownCores)
      trees.push({ levels: this.#listLevels(parents.cpu, key), files: listCpuFiles(parents.version, cpu) });
    const limits = trees.flatMap(({ levels, files }) =>
      levels.flatMap((folder) => files.map((limit) => ({ ...limit, file: join(folder, limit.file) }))),
    );
    const innermost = [...new Set(trees.flatMap(({ levels }) => levels.slice(0, 1)))];
    return {
      cgroup: { folders: [...new Set(trees.flatMap(({ levels }) => levels))], limits },
      confine: (step) => this.#wrapInJoin(step, innermost),
    };
  }

  /**
   * A job can mount its own cgroup anew in a namespace. Version 2, as systemd mounts it, refuses writes to the limits there,
   * but version 1 does not. So that gets a second level, which is out of the job's reach. Both have the limits, since
   * programs such as Java size themselves by the inner one's.
   */
  #listLevels(parent: string, key: string): string[] {
    const folder = join(parent, `muster-${key}`);
    return this.parents.version === 2 ? [folder] : [join(folder, "job"), folder];
  }

  #wrapInJoin(step: Step, folders: string[]): Step {
    const joinArgv = ["/bin/sh", "-c", JOIN_SCRIPT, "muster", ...folders, "--"];
    // A shell would drop or change some of the job's variables.
    const { prefix, argv, env } = escapeEnvironment(step, this.envProgram);
    const { sideStepPrefix: side } = step;
    const toSideArgv = (words: string[]) => [...joinArgv, ...prefix, ...words];
    return {
      ...step,
      argv: [...joinArgv, ...argv],
      env,
      command: step.command ?? { argv: step.argv.slice(0, 1), cwd: step.cwd, env: step.env },
      sideStepPrefix: side && {
        argv: toSideArgv(side.argv),
        terminalArgv: side.terminalArgv && toSideArgv(side.terminalArgv),
      },
    };
  }
}

/** Swapping would slow the job's neighbours, so it gets none. */
function listMemoryFiles(version: 1 | 2, bytes: number): JobCgroup["limits"] {
  if (bytes === 0) return [];
  const value = BigInt(Math.ceil(bytes)).toString();
  return version === 2
    ? [
        { file: "memory.max", value },
        { file: "memory.swap.max", value: "0", isOptional: true },
        // Without this, the job's other processes would go on, or wait for ever for the one that was killed.
        { file: "memory.oom.group", value: "1", isOptional: true },
      ]
    : [
        { file: "memory.limit_in_bytes", value },
        { file: "memory.memsw.limit_in_bytes", value, isOptional: true },
      ];
}

function listCpuFiles(version: 1 | 2, cores: number): JobCgroup["limits"] {
  const quota = Math.max(Math.round(cores * PERIOD_MICROSECONDS), MIN_QUOTA_MICROSECONDS);
  if (version === 2) return [{ file: "cpu.max", value: `${quota} ${PERIOD_MICROSECONDS}` }];
  return [
    { file: "cpu.cfs_period_us", value: String(PERIOD_MICROSECONDS) },
    { file: "cpu.cfs_quota_us", value: String(quota) },
  ];
}

function runTrial(limiter: CgroupLimiter): void {
  const { cgroup, confine } = limiter.plan(`trial.${process.pid}`, { cpu: 0.5, memory: 2 ** 30 });
  try {
    applyCgroup(cgroup);
    const [program = "", ...args] = confine({ argv: ["/bin/sh", "-c", ":"], cwd: "/", env: {} }).argv;
    const { failed, stderr } = execaSync(program, args, { extendEnv: false, reject: false });
    if (failed) throw new Error(stderr || "a process could not join a cgroup");
  } finally {
    for (const folder of cgroup.folders) ignoreErrors(() => rmdirSync(folder));
  }
}
