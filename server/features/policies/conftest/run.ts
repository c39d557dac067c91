// Runs conftest on the server, where no code of a plan runs. It gets a new folder with nothing but the policy, no
// variable but PATH, and the plan on its standard input, so that the plan is never on disk in clear.
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { LIMITS } from "../../../../model/limits.js";
import { formatDuration, formatSize, KiB, MiB } from "../../../../model/units.js";
import { buildCapabilities } from "./capabilities.js";
import { buildGuard, GUARD_PACKAGE } from "./guard.js";

export interface Finding {
  warning: boolean;
  /** It may quote any value of the plan. */
  text: string;
  /** The rule that it comes from, such as `main.deny`. An error has none. */
  rule?: string;
}

export interface Verdict {
  outcome: "passed" | "failed" | "error";
  /** Failures come before warnings. */
  findings: Finding[];
  /** Set if the only finding is Muster's own account of an error, which quotes nothing. */
  cause?: "no conftest" | "limit" | "no rules";
}

export interface RunOptions {
  signal: AbortSignal;
  /** Whether a built-in function's error fails the run. Otherwise Rego takes the rule not to match. */
  isStrict: boolean;
  timeoutMs?: number;
}

/** An entry of conftest's JSON output, of which there is one for each package. */
interface PackageResult {
  namespace: string;
  successes: number;
  failures?: RuleResult[];
  warnings?: RuleResult[];
  exceptions?: RuleResult[];
}

interface RuleResult {
  msg: string;
  metadata?: { query?: string };
}

const MAX_OUTPUT_BYTES = 16 * MiB;
const NOT_FOUND = 127;
// The limit on processor time ends a conftest whose server has been killed. Only Linux enforces the one on memory, and on
// a machine with less than that, it is to kill conftest and not the server or its database.
const LAUNCH = `ulimit -t ${(10 * LIMITS.policyMs) / 1000}
{ ulimit -d ${LIMITS.policyMemoryBytes / KiB}; echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
exec conftest "$@"`;
const ARGUMENTS = [
  ["test", "-", "--parser=json", "--output=json", "--no-color", "--no-fail", "--all-namespaces"],
  ["--policy=policy", "--policy=guard.rego", "--data=policy", "--capabilities=capabilities.json"],
].flat();

/** conftest prints these as Go structures, with an address in memory that would differ from run to run. */
const BUILT_IN_ERROR = /\{Code:\w+ Message:(.{1,2000}?) Location:(.{1,300}?:\d+) err:/gs;

const NO_CONFTEST =
  "the server has no conftest; install it from https://www.conftest.dev/install on the PATH of each replica";
const NO_RULES = "it has no rule that conftest runs; name one deny, violation or warn, or start its name with deny_";

export async function runConftest(files: Record<string, string>, input: Buffer, options: RunOptions): Promise<Verdict> {
  const { signal, isStrict, timeoutMs = LIMITS.policyMs } = options;
  const folder = await mkdtemp(join(tmpdir(), "muster-policy-"));
  try {
    await writeFolder(folder, files);
    const args = [...ARGUMENTS, `--show-builtin-errors=${isStrict}`];
    const result = await execa("/bin/sh", ["-c", LAUNCH, "muster", ...args], {
      cwd: folder,
      env: { PATH: process.env.PATH, HOME: folder },
      extendEnv: false,
      input,
      maxBuffer: MAX_OUTPUT_BYTES,
      timeout: timeoutMs,
      killSignal: "SIGKILL",
      cancelSignal: signal,
      reject: false,
    });
    signal.throwIfAborted();
    if (result.exitCode === NOT_FOUND) return toError(NO_CONFTEST, "no conftest");
    if (result.timedOut) return toError(`it took longer than ${formatDuration(timeoutMs)}`, "limit");
    if (result.isMaxBuffer) return toError(`its messages take over ${formatSize(MAX_OUTPUT_BYTES)}`, "limit");
    if (/^fatal error: .*memory/m.test(result.stderr))
      return toError(`it needs over ${formatSize(LIMITS.policyMemoryBytes)} of memory`, "limit");
    // With --no-fail, conftest exits with 0 whenever it has a verdict.
    if (result.exitCode === 0) return readVerdict(JSON.parse(result.stdout));
    return toError(
      tidyError(result.stderr) || `conftest ended with ${result.signal ?? result.exitCode ?? result.code}`,
    );
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

export function toError(text: string, cause?: Verdict["cause"]): Verdict {
  return { outcome: "error", findings: [{ warning: false, text }], cause };
}

async function writeFolder(folder: string, files: Record<string, string>): Promise<void> {
  await writeFile(join(folder, "capabilities.json"), buildCapabilities());
  await writeFile(join(folder, "guard.rego"), buildGuard(files));
  for (const [path, text] of Object.entries(files)) {
    const target = join(folder, "policy", path);
    await mkdir(dirname(target), { recursive: true });
    await writeFile(target, text);
  }
}

function readVerdict(packages: PackageResult[] | null): Verdict {
  const all = packages ?? [];
  const hasRules = all.some(
    ({ namespace, successes, failures, warnings, exceptions }) =>
      namespace !== GUARD_PACKAGE && (successes > 0 || failures || warnings || exceptions),
  );
  if (!hasRules) return toError(NO_RULES, "no rules");
  // conftest takes packages and rules in no fixed order.
  const list = (key: "failures" | "warnings") =>
    all
      .flatMap((result) => result[key] ?? [])
      .map(({ msg, metadata }) => ({
        warning: key === "warnings",
        text: msg,
        rule: metadata?.query?.slice("data.".length),
      }))
      .sort((a, b) => (a.text < b.text ? -1 : 1));
  const failures = list("failures");
  return { outcome: failures.length > 0 ? "failed" : "passed", findings: [...failures, ...list("warnings")] };
}

/** Drops the chain of conftest's own steps from an error, and makes its paths relative to the policy's folder. */
function tidyError(stderr: string): string {
  const calls = new Set([...stderr.matchAll(BUILT_IN_ERROR)].map(([, message, place]) => `${place}: ${message}`));
  return (calls.size > 0 ? [...calls].sort().join("\n") : stderr)
    .replace(/^Error: (?:[a-z -]+: )*/, "")
    .replace(/^(?:\d+ errors? occurred(?: during loading)?:\s*)/, "")
    .replace(/(^|[\s[{])policy\//g, "$1")
    .trim();
}
