import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import type { Revision, Revision_PullRequest } from "../../../../proto/gen/muster/v1/revision_pb.js";
import type { PlatformContext } from "../../../platform/context.js";
import { columns } from "../../../platform/db/columns.js";
import type { Queries } from "../../../platform/db/database.js";
import { sql } from "../../../platform/db/sql.js";
import { Snapshot } from "../mirror/snapshot.js";
import { type HeadPosition, type PullFacts, toBranchRef } from "../store/head-store.js";
import type { RepoRow } from "../store/repo-store.js";
import { describeFailure } from "./failures.js";
import { openRemote, type Remote } from "./remote.js";

type Plain<Message> = Omit<Message, "$typeName" | "$unknown">;

/** A `Revision` as plain JSON, which a row can hold and `create` takes as it is. */
export type RevisionFacts = Omit<Plain<Revision>, "pullRequest"> & { pullRequest?: Plain<Revision_PullRequest> };

/** A commit's files, and what is known about it. */
export interface Source {
  files: Snapshot;
  revision: RevisionFacts;
  /** The people who wrote it, as far as their names and addresses are the same on the forge as they are here. */
  authorIds: string[];
}

/** Fetches a branch as it is now, outside any transaction. Every failure is a refusal that names its cause. */
export async function openBranch(context: PlatformContext, repo: RepoRow, branch: string): Promise<Source> {
  const remote = await openRemote(context, repo, new AbortController().signal);
  const refuse = (error: unknown) => {
    throw refusal("wrong_state", `the server cannot read repository ${repo.name}: ${describeFailure(error)}`);
  };
  const commit = (await remote.mirror.listBranches().catch(refuse)).get(branch);
  if (!commit) throw refusal("invalid", `repository ${repo.name} has no branch ${quoted(branch)}`);
  await remote.mirror.fetch([{ ref: toBranchRef(branch), commit }]).catch(refuse);
  return readSource(context.db, repo, remote, { commit, branch, pull: null });
}

/** The mirror must have the commit. */
export async function readSource(
  db: Queries,
  repo: RepoRow,
  { forge, mirror }: Remote,
  { commit, branch, pull: proposal }: Pick<HeadPosition, "commit" | "branch" | "pull">,
): Promise<Source> {
  const files = new Snapshot(mirror, commit);
  // A push is acted on even while the API is down or throttled, since git alone says what it is.
  const merged = proposal ? undefined : forge.findMergedPull(commit).catch(() => undefined);
  const [facts, pull] = await Promise.all([files.describeCommit(), proposal ?? merged]);
  // The author of a merge commit is whoever pressed the button.
  const mergedParent = proposal ? undefined : facts.parents[1];
  const written = mergedParent ? await files.describeCommit(mergedParent) : facts;
  const { author } = pull ? written : facts;
  const emails = [written.authorEmail, ...(pull ? [] : [facts.authorEmail])];
  const revision = {
    repo: repo.name,
    commit,
    commitUrl: `${repo.url}/commit/${commit}`,
    subject: facts.subject,
    author,
    branch,
    pullRequest: pull && toPullRequest(pull),
    proposed: proposal !== null,
  };
  return { files, revision, authorIds: await selectPersonIds(db, pull?.author, emails) };
}

function toPullRequest({ number, title, author, url }: PullFacts): Plain<Revision_PullRequest> {
  return { number, title, author, url };
}

async function selectPersonIds(db: Queries, name: string | undefined, emails: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("people", "id")} from people
    where lower(name) = lower(${name}) or (email <> '' and lower(email) = any(${emails.map((email) => email.toLowerCase())}))`);
  return rows.map(({ id }) => id);
}
