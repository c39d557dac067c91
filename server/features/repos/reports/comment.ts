import { createHash } from "node:crypto";
import { shortenCommit } from "../../../../model/repos.js";
import type { RepoContext } from "../common/consumer.js";
import type { Forge } from "../forges/forge.js";
import { type Head, hasDeliveries, hasEnded, selectHead } from "../store/head-store.js";
import type { RepoRow } from "../store/repo-store.js";
import type { CommentRow } from "../store/report-store.js";

// GitHub's limit is 65,536 characters, and Gitea's is higher.
const MAX_LENGTH = 60_000;
const SEPARATOR = "\n\n";

/** A comment of this text, by someone with write access, is a go-ahead. */
export function formatGoAhead(commit: string): string {
  return `/muster allow ${commit}`;
}

/** Makes the pull request's comment say what is true now, and returns the row with what the forge then has. */
export async function sendComment(context: RepoContext, repo: RepoRow, forge: Forge, row: CommentRow) {
  const head = await selectHead(context.db, repo.id, row.ref);
  if (!head?.pull) return row;
  const text = await composeText(context, repo, head);
  // A consumer that has yet to hear of the commit refreshes the comment once it has.
  if (!text && (hasEnded(head) || row.commentId === null || (await hasDeliveries(context.db, head)))) return row;
  const marker = `<!-- muster ${repo.id} -->`;
  const body = `${marker}\n${text || `Muster has nothing to plan or run for ${shortenCommit(head.commit)}.`}`;
  const sentDigest = createHash("sha256").update(body).digest("hex");
  if (sentDigest === row.sentDigest) return row;
  if (row.commentId !== null && (await forge.updateComment(row.commentId, body))) return { ...row, sentDigest };
  // An earlier try may have created it without hearing the answer. Anyone can copy the marker, so the author counts too.
  const comments = await forge.listComments(head.pull.number);
  const own = comments.find(({ author, start }) => author === repo.account && start.startsWith(marker));
  if (own && (await forge.updateComment(own.id, body))) return { ...row, commentId: own.id, sentDigest };
  return { ...row, commentId: await forge.createComment(head.pull.number, body), sentDigest };
}

async function composeText(context: RepoContext, repo: RepoRow, head: Head): Promise<string> {
  if (head.state === "waiting") return explainWait(head);
  const consumers = await context.loadHeadConsumers();
  const maxLength = Math.floor(MAX_LENGTH / consumers.length) - SEPARATOR.length;
  const sections: string[] = [];
  for (const consumer of consumers) {
    const section = await consumer.renderSection(context, repo, head, maxLength);
    if (section.length > maxLength) throw new Error(`the section of ${consumer.name} is too long`);
    if (section) sections.push(section);
  }
  return sections.join(SEPARATOR);
}

function explainWait({ commit, pull }: Head): string {
  const cause = pull?.isFork ? "comes from a fork" : "was opened by someone without write access";
  return [
    "### Muster waits for a go-ahead",
    `This pull request ${cause}, and its plans and jobs would run its code with real credentials.`,
    "To run it, someone with write access reviews the commit below, and posts exactly this as a new comment:",
    `\`\`\`\n${formatGoAhead(commit)}\n\`\`\``,
    "It needs the full hash. A shorter one, another command or an edited comment has no effect.",
  ].join(SEPARATOR);
}
