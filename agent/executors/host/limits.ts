// Makes limits of a job's `cpu` and `memory`, through a cgroup for the attempt. A job that asks for neither gets none,
// since joining a cgroup costs more than a short job does.
import { mkdirSync, readFileSync, rmdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { execaSync } from "execa";
import type { Resources } from "../../../model/resources.js";
import { findOwnCgroup, readCgroupLimits } from "../../machine/cgroups.js";
import { escapeEnvironment } from "../../supervisor/common/escaped-environment.js";
import type { Step } from "../../supervisor/common/protocol.js";
import { ignoreErrors } from "../../system/files.js";
import { findProgram } from "../../system/programs.js";

/** The folders in which the agent may make cgroups. With version 2 they are the same. */
export interface CgroupParents {
  version: 1 | 2;
  memory: string;
  cpu: string;
}

/** The unit's `DelegateSubgroup`. */
const AGENT_SUBGROUP = "agent";
const PERIOD_MICROSECONDS = 100_000;
// The kernel refuses a smaller quota.
const MIN_QUOTA_MICROSECONDS = 1000;
// A process joins before it runs anything of the job's, so none of its children can be left outside.
const JOIN_SCRIPT = 'until [ "$1" = -- ]; do echo $$ >"$1/cgroup.procs" || exit 125; shift; done; shift; exec "$@"';

export class CgroupLimiter {
  /** Returns undefined unless a command has run under limits here. */
  static find(): CgroupLimiter | undefined {
    const parents = ignoreErrors(findCgroupParents);
    const envProgram = findProgram("env", ["/usr/bin", "/bin"]);
    const limiter = parents && envProgram ? new CgroupLimiter(parents, envProgram) : undefined;
    return limiter && ignoreErrors(() => limiter.#runTrial()) ? limiter : undefined;
  }

  constructor(
    private readonly parents: CgroupParents,
    private readonly envProgram: string,
  ) {}

  locate(key: string): string[] {
    return [...new Set([this.parents.memory, this.parents.cpu])].map((parent) => join(parent, `muster-${key}`));
  }

  /** Makes the attempt's cgroup, if need be, and has the step and its side steps join it. */
  limit(step: Step, key: string, resources: Resources): Step {
    const folders = this.locate(key);
    this.#create(folders, resources);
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

  #create(folders: string[], { cpu, memory }: Resources): void {
    for (const folder of folders) mkdirSync(folder, { recursive: true });
    const [memoryFolder = "", cpuFolder = memoryFolder] = folders;
    const isVersion2 = this.parents.version === 2;
    const write = (folder: string, name: string, value: string | number) =>
      writeFileSync(join(folder, name), String(value));
    if (memory) {
      const bytes = Math.ceil(memory);
      write(memoryFolder, isVersion2 ? "memory.max" : "memory.limit_in_bytes", bytes);
      // Swapping would slow the job's neighbours. These files are missing where the kernel does not count swap.
      ignoreErrors(() =>
        isVersion2
          ? write(memoryFolder, "memory.swap.max", 0)
          : write(memoryFolder, "memory.memsw.limit_in_bytes", bytes),
      );
    }
    // Version 1 refuses a quota above the agent's own.
    if (!cpu || cpu >= readCgroupLimits().cpu) return;
    const quota = Math.max(Math.round(cpu * PERIOD_MICROSECONDS), MIN_QUOTA_MICROSECONDS);
    if (!isVersion2) write(cpuFolder, "cpu.cfs_period_us", PERIOD_MICROSECONDS);
    write(
      cpuFolder,
      isVersion2 ? "cpu.max" : "cpu.cfs_quota_us",
      isVersion2 ? `${quota} ${PERIOD_MICROSECONDS}` : quota,
    );
  }

  #runTrial(): boolean {
    const key = `trial.${process.pid}`;
    try {
      const trial = { argv: ["/bin/sh", "-c", ":"], cwd: "/", env: {} };
      const [program = "", ...args] = this.limit(trial, key, { cpu: 0.5, memory: 2 ** 30 }).argv;
      return !execaSync(program, args, { extendEnv: false, reject: false }).failed;
    } finally {
      for (const folder of this.locate(key)) ignoreErrors(() => rmdirSync(folder));
    }
  }
}

/**
 * Version 2 lets no process be in a cgroup whose children have limits. The agent does not move itself down, because
 * systemd could then not restart it while jobs run. So it must have been started in a subgroup, and jobs go beside that.
 */
export function findCgroupParents(root = "/"): CgroupParents | undefined {
  const [memory, cpu] = ["memory", "cpu"].map((controller) => findOwnCgroup(controller, root));
  if (!memory || !cpu || memory.version !== cpu.version) return undefined;
  if (memory.version === 1) return { version: 1, memory: memory.folder, cpu: cpu.folder };
  const parent = dirname(memory.folder);
  if (basename(memory.folder) !== AGENT_SUBGROUP || readFileSync(join(parent, "cgroup.procs"), "latin1") !== "")
    return undefined;
  writeFileSync(join(parent, "cgroup.subtree_control"), "+cpu +memory");
  return { version: 2, memory: parent, cpu: parent };
}
