// What the server's git asks of a forge. The token reaches git in a variable, and only for these.
import PQueue from "p-queue";
import { getErrorMessage } from "../../../../model/errors.js";
import { explainGitFailure } from "../../../../model/git/failures.js";
import { formatDuration, formatSize, MiB } from "../../../../model/units.js";
import { explainLookupFailure } from "../../git/failures.js";
import { type GitLimits, runLimitedGit } from "../../git/run.js";
import { withGitAccess } from "../../git/server-access.js";

export interface GitRemote {
  /** The repository's page. */
  url: string;
  token: string;
  signal: AbortSignal;
}

export interface WantedCommit {
  commit: string;
  /** The mirror's ref that is to hold it. */
  ref: string;
}

/** The fault is in the server's own copy, which is then thrown away. */
export class DamagedMirrorError extends Error {
  constructor() {
    super("the server's copy of the repository is damaged");
  }
}

export class MissingCommitError extends Error {
  constructor() {
    super("the forge does not have the commit");
  }
}

const LIST_LIMITS = { ms: 20_000, outputBytes: 16 * MiB, memoryBytes: 256 * MiB };
const FETCH_LIMITS = { ms: 30 * 60_000, outputBytes: MiB };
const FETCH_SETTINGS = [
  "http.lowSpeedLimit=1",
  "http.lowSpeedTime=60",
  // Housekeeping that ran on by itself would outlive the server, with the token among its variables.
  "gc.autoDetach=false",
  "maintenance.autoDetach=false",
];
const GITS_PER_HOST = 8;
const DAMAGE = /^(?!remote:).*(\.lock|corrupt|bad object|not a git repository|unresolved delta|necessary objects)/m;

/** By subcommand and host, so that a forge that hangs takes no turns from another. */
const queues = new Map<string, PQueue>();

/** Returns each branch's commit, by the branch's name. */
export async function listBranches(remote: GitRemote): Promise<Map<string, string>> {
  const listing = await runOnRemote(remote, "list", ["ls-remote", "--heads", "--", `${remote.url}.git`], LIST_LIMITS);
  const lines = listing.matchAll(/^([0-9a-f]{40}|[0-9a-f]{64})\trefs\/heads\/([^\0\n]{1,500})$/gm);
  return new Map([...lines].map(([, commit = "", branch = ""]) => [branch, commit]));
}

/** The forge sends every pull request's ref with this answer, so it is not asked for at each poll. */
export async function findDefaultBranch(remote: GitRemote): Promise<string | undefined> {
  const args = ["ls-remote", "--symref", "--", `${remote.url}.git`, "HEAD"];
  return /^ref: refs\/heads\/([^\0\s]{1,500})\tHEAD$/m.exec(await runOnRemote(remote, "list", args, LIST_LIMITS))?.[1];
}

/** Commits are asked for by hash, so a push that comes meanwhile cannot put another in the place of one. */
export async function fetchCommits(remote: GitRemote, folder: string, wanted: WantedCommit[], roomBytes: number) {
  const args = [
    ...FETCH_SETTINGS.flatMap((setting) => ["-c", setting]),
    `--git-dir=${folder}`,
    ...["fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--", `${remote.url}.git`],
    ...wanted.map(({ commit, ref }) => `+${commit}:${ref}`),
  ];
  await runOnRemote(remote, "fetch", args, { ...FETCH_LIMITS, fileBytes: roomBytes });
}

async function runOnRemote({ url, token, signal }: GitRemote, kind: string, args: string[], limits: GitLimits) {
  const key = `${kind} ${new URL(url).host}`;
  const queue = queues.get(key) ?? new PQueue({ concurrency: GITS_PER_HOST });
  queues.set(key, queue);
  const login = Buffer.from(`x-access-token:${token}`);
  const { failure, stdout, stderr } = await queue
    .add(() =>
      withGitAccess({ url, secret: "" }, login, (access) => runLimitedGit(access, args, { ...limits, signal })),
    )
    .catch((error) => {
      throw new Error(getErrorMessage(error).replace(/^the server cannot read \S+ /, ""));
    });
  if (!failure) return stdout;
  if (failure === "missing") throw new Error("git is not installed on the server");
  if (failure === "late") throw new Error(`git did not finish in ${formatDuration(limits.ms)}`);
  if (limits.fileBytes !== undefined && /signal 25|File too large|No space left/.test(stderr))
    throw new Error(`it takes more than the ${formatSize(limits.fileBytes)} that the server has room for`);
  if (/not our ref|unadvertised object/.test(stderr)) throw new MissingCommitError();
  if (DAMAGE.test(stderr)) throw new DamagedMirrorError();
  if (explainGitFailure(stderr, "").isDenied) throw new Error("the token does not allow git to read its contents");
  throw new Error(explainLookupFailure(stderr));
}
