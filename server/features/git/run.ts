import { execa } from "execa";
import { KiB } from "../../../model/units.js";
import { killGroup } from "../../platform/process-group.js";
import type { GitAccess } from "./server-access.js";

export interface GitLimits {
  ms: number;
  outputBytes: number;
  /** Git keeps a host's whole list of refs in memory, however long that is. */
  memoryBytes?: number;
  /** The size of any one file that it writes. */
  fileBytes?: number;
  signal?: AbortSignal;
}

export interface GitResult {
  failure?: "missing" | "late" | "failed";
  stdout: string;
  stderr: string;
}

const COMMAND_NOT_FOUND = 127;
const BLOCK_BYTES = 512;

/** Runs a git that talks to another host, which decides how much it sends and how slowly. */
export async function runLimitedGit(
  { options, env }: GitAccess,
  args: string[],
  limits: GitLimits,
): Promise<GitResult> {
  const { memoryBytes, fileBytes } = limits;
  limits.signal?.throwIfAborted();
  const script = [
    memoryBytes !== undefined && `ulimit -d ${Math.floor(memoryBytes / KiB)} 2>/dev/null`,
    fileBytes !== undefined && `ulimit -c 0; ulimit -f ${Math.floor(fileBytes / BLOCK_BYTES)} 2>/dev/null`,
    'exec git "$@"',
  ];
  const git = execa("/bin/sh", ["-c", script.filter(Boolean).join("; "), "sh", ...options, ...args], {
    cwd: "/",
    env,
    extendEnv: false,
    stdin: "ignore",
    maxBuffer: limits.outputBytes,
    // The helper that holds the connection would outlive git, so the two get a process group, which is killed whole.
    detached: true,
    reject: false,
  });
  const kill = () => killGroup(git.pid);
  const timer = setTimeout(kill, limits.ms);
  limits.signal?.addEventListener("abort", kill);
  const { failed, exitCode, signal, stdout, stderr } = await git;
  clearTimeout(timer);
  limits.signal?.removeEventListener("abort", kill);
  if (!failed) return { stdout, stderr };
  if (exitCode === COMMAND_NOT_FOUND) return { failure: "missing", stdout, stderr };
  return { failure: signal === "SIGKILL" ? "late" : "failed", stdout, stderr };
}
