import type { ComponentChildren } from "preact";
import { shortenCommit } from "../../model/repos.js";
import { printable } from "../../model/text.js";
import type { Revision } from "../../proto/gen/muster/v1/revision_pb.js";
import { hasRoleInPool } from "../data/rights.js";
import { Facts } from "./facts.js";

/** The address may have come from the forge, so anything but a web page's is not followed. */
export function ForgeLink({ url, children }: { url: string; children: ComponentChildren }) {
  return /^https?:\/\//.test(url) ? <a href={url}>{children}</a> : <span>{children}</span>;
}

export function RepoLink({ name, pool }: { name: string; pool: string }) {
  return hasRoleInPool("viewer", pool) ? <a href={`repos/${name}`}>{name}</a> : <span>{name}</span>;
}

export function RevisionFacts({ revision, pool }: { revision: Revision; pool: string }) {
  const { repo, commit, commitUrl, subject, author, branch, pullRequest, proposed } = revision;
  return (
    <Facts
      facts={{
        Repository: (
          <p>
            <RepoLink name={repo} pool={pool} />, {proposed ? "proposed for" : "on"} <code>{printable(branch)}</code>
          </p>
        ),
        Commit: (
          <p>
            <ForgeLink url={commitUrl}>
              <code title={commit}>{shortenCommit(commit)}</code>
            </ForgeLink>{" "}
            {printable(subject)}
          </p>
        ),
        Author: printable(author),
        "Pull request": pullRequest && (
          <p>
            <ForgeLink url={pullRequest.url}>#{pullRequest.number}</ForgeLink> {printable(pullRequest.title)}, by{" "}
            {printable(pullRequest.author)}
          </p>
        ),
      }}
    />
  );
}

/** A table's cell. */
export function RevisionCell({ revision }: { revision: Revision | undefined }) {
  if (!revision) return <span class="muted">–</span>;
  const { commit, commitUrl, subject, author, branch, pullRequest, proposed } = revision;
  return (
    <>
      <span class="row">
        <ForgeLink url={commitUrl}>
          <code title={printable(subject)}>{shortenCommit(commit)}</code>
        </ForgeLink>
        {pullRequest && <ForgeLink url={pullRequest.url}>#{pullRequest.number}</ForgeLink>}
      </span>
      <small class="clipped">{printable(`${author}, ${proposed ? "for" : "on"} ${branch}`)}</small>
    </>
  );
}
