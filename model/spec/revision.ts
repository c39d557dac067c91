// A job that a trigger has started carries the revision that it is for.
import type { Revision } from "../../proto/gen/muster/v1/revision_pb.js";
import { type FieldRules, requireNewAgent } from "./rules.js";

/** An older agent would let a pull request write the caches of a branch. */
export const REVISION_FEATURE = requireNewAgent("revision", "for a repository's trigger");

const HIDDEN = { agent: "server-only", viewers: "value", display: "none" } as const;
const FOR_AGENT = { ...HIDDEN, agent: REVISION_FEATURE };

export const REVISION_FIELDS: FieldRules<Revision> = {
  repo: { ...FOR_AGENT, display: { label: "Repository", format: String } },
  branch: { ...FOR_AGENT, display: { label: "Branch", format: String } },
  commit: { ...FOR_AGENT, display: { label: "At commit", format: String, isCode: true } },
  author: { ...HIDDEN, display: { label: "Author", format: String } },
  pullRequest: {
    ...FOR_AGENT,
    display: { label: "Pull request", format: ({ number, title }) => `#${number} ${title}` },
    fields: { number: FOR_AGENT, title: HIDDEN, author: HIDDEN, url: HIDDEN },
  },
  proposed: FOR_AGENT,
  commitUrl: HIDDEN,
  subject: HIDDEN,
};

export function getEventName({ proposed }: Revision): "pull-request" | "push" {
  return proposed ? "pull-request" : "push";
}

/** A merge's revision names its pull request too, but a script takes that number to mean code that is not merged yet. */
export function buildRevisionVariables(revision: Revision): Record<string, string> {
  const { repo, commit, branch, proposed, pullRequest } = revision;
  return {
    MUSTER_JOB_REPO: repo,
    MUSTER_JOB_COMMIT: commit,
    MUSTER_JOB_EVENT: getEventName(revision),
    MUSTER_JOB_BRANCH: proposed ? "" : branch,
    MUSTER_JOB_BASE_BRANCH: proposed ? branch : "",
    MUSTER_JOB_PULL_REQUEST: proposed ? String(pullRequest?.number ?? "") : "",
  };
}
