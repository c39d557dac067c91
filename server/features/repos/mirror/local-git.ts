import { execa } from "execa";
import { refusal } from "../../../../model/refusal.js";
import { printable, truncate } from "../../../../model/text.js";
import { formatSize, MiB } from "../../../../model/units.js";

const LIMIT_MS = 10 * 60_000;
const MAX_OUTPUT_BYTES = 256 * MiB;

/** The options for a git that reads a mirror. It gets none of the server's settings, and can reach no host. */
export function buildLocalOptions(folder: string) {
  const env = {
    PATH: process.env.PATH,
    HOME: "/dev/null",
    LC_ALL: "C",
    GIT_CONFIG_NOSYSTEM: "1",
    GIT_ATTR_NOSYSTEM: "1",
    GIT_ALLOW_PROTOCOL: "none",
    GIT_DIR: folder,
  };
  return { cwd: "/", env, extendEnv: false, timeout: LIMIT_MS, encoding: "buffer", reject: false } as const;
}

/** Returns undefined if git exits with a failure, which for some subcommands is an answer. */
export async function askGit(folder: string, args: string[]): Promise<Buffer | undefined> {
  const { exitCode, output, problem } = await startGit(folder, args);
  if (exitCode === undefined) throw new Error(problem);
  return exitCode === 0 ? output : undefined;
}

export async function runGit(folder: string, args: string[], input?: string): Promise<Buffer> {
  const { exitCode, output, problem } = await startGit(folder, args, input);
  if (exitCode !== 0) throw new Error(problem);
  return output;
}

async function startGit(folder: string, args: string[], input = "") {
  const options = { ...buildLocalOptions(folder), input, maxBuffer: MAX_OUTPUT_BYTES, stripFinalNewline: false };
  const { exitCode, isMaxBuffer, stdout, stderr, shortMessage } = await execa("git", args, options);
  if (isMaxBuffer)
    throw refusal("invalid", `the commit is too large: git ${args[0]} gives over ${formatSize(MAX_OUTPUT_BYTES)}`);
  const cause = Buffer.from(stderr).toString().trim().split("\n").at(-1) || shortMessage;
  return {
    exitCode,
    output: Buffer.from(stdout.buffer, stdout.byteOffset, stdout.byteLength),
    problem: `git ${args[0]} failed on the server: ${printable(truncate(cause ?? "", 200))}`,
  };
}
