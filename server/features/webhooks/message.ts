import { create } from "@bufbuild/protobuf";
import { describeCounts } from "../../../model/batches.js";
import { formatPlanCounts, type PlanCounts } from "../../../model/plans.js";
import { truncate } from "../../../model/text.js";
import { MemberCountsSchema } from "../../../proto/gen/muster/v1/job_pb.js";

interface Facts {
  id: string;
  name: string;
  pool: string;
}

type JobFacts = Facts & { state: "failed" | "timed_out" | "lost"; reason: string };
type BatchFacts = Facts & Record<"total" | "failed" | "timedOut" | "lost", number>;
type PipelineFacts = BatchFacts & { canceled: number; skipped: number; state: "succeeded" | "failed" | "canceled" };
type PlanFacts = Facts & { workspace: string } & PlanCounts;
type HeldFacts = Facts & { workspace: string; reason: string };
type ApplyFacts = HeldFacts & {
  planId: string;
  submittedBy: string;
  state: keyof typeof ENDING_PHRASES;
  began: boolean;
};

/**
 * A stored event. Its facts have more fields than these types list, which are only those that the message's text uses.
 */
export type StoredEvent =
  | { event: "failed" | "lost"; facts: JobFacts }
  | { event: "batch-failed"; facts: BatchFacts }
  | { event: "pipeline-succeeded" | "pipeline-failed"; facts: PipelineFacts }
  | { event: "approval-needed"; facts: Facts }
  | { event: "plan-ready" | "drift"; facts: PlanFacts }
  | { event: "applied" | "apply-failed"; facts: ApplyFacts }
  | { event: "held"; facts: HeldFacts }
  | { event: "schedule-stalled" | "crash-loop"; facts: Facts & { reason: string } };

export type Announcement = StoredEvent & { createdAt: Date };

const ENDING_PHRASES = { failed: "failed", timed_out: "timed out", lost: "was lost", canceled: "was canceled" };
const MAX_QUOTE_LENGTH = 200;

export interface WebhookMessage {
  type: Announcement["event"];
  timestamp: Date;
  text: string;
  data: object;
}

export function composeMessage(
  announcement: Announcement,
  publicUrl: string | undefined,
  sealedFacts: object = {},
): WebhookMessage {
  const { event, facts, createdAt } = announcement;
  const url = publicUrl && `${publicUrl}/${getPagePath(announcement)}`;
  const text = `${describeEvent(announcement)} ${url ?? facts.id}`;
  return { type: event, timestamp: createdAt, text, data: { ...facts, ...countCanceled(facts), ...sealedFacts, url } };
}

/** A skipped job's state is canceled, but a receiver expects the counts to add up to the total. */
function countCanceled(facts: Announcement["facts"]): { canceled?: number } {
  return "skipped" in facts ? { canceled: facts.canceled - facts.skipped } : {};
}

function getPagePath({ event, facts }: Announcement): string {
  if (event === "held") return `workspaces/${facts.workspace}`;
  if (event === "schedule-stalled") return `schedules/${facts.name}`;
  if ("planId" in facts) return `plans/${facts.planId}`;
  return `${"workspace" in facts ? "plans" : "jobs"}/${facts.id}`;
}

function describeEvent({ event, facts }: Announcement): string {
  const named = `“${stripMarkup(facts.name)}” in pool ${stripMarkup(facts.pool)}`;
  switch (event) {
    case "failed":
    case "lost":
      return `Job ${named} ${ENDING_PHRASES[facts.state]}: ${stripMarkup(facts.reason)}.`;
    case "batch-failed":
      return `Batch ${named} failed: ${facts.failed + facts.timedOut + facts.lost} of ${facts.total} members went wrong.`;
    case "pipeline-succeeded":
    case "pipeline-failed": {
      const ending = facts.state === "succeeded" ? facts.state : ENDING_PHRASES[facts.state];
      return `Pipeline ${named} ${ending}: ${describeCounts(create(MemberCountsSchema, facts))}.`;
    }
    case "approval-needed":
      return `Job ${named} waits for an approval.`;
    case "plan-ready":
      return `A plan for workspace “${stripMarkup(facts.workspace)}” is ready: ${formatPlanCounts(facts)}.`;
    case "drift":
      return `Workspace “${stripMarkup(facts.workspace)}” has drifted: ${formatPlanCounts(facts)}.`;
    case "applied":
      return `A plan was applied to workspace “${stripMarkup(facts.workspace)}”, approved by ${stripMarkup(facts.submittedBy)}.`;
    case "apply-failed": {
      const when = facts.began ? "" : " before it had changed anything";
      return `An apply in workspace “${stripMarkup(facts.workspace)}” ${ENDING_PHRASES[facts.state]}${when}: ${stripMarkup(facts.reason)}.`;
    }
    case "schedule-stalled":
      return `Schedule ${named} is not firing: ${stripMarkup(facts.reason)}.`;
    case "crash-loop":
      return `Job ${named} keeps crashing: ${stripMarkup(facts.reason)}.`;
    case "held":
      return `Workspace “${stripMarkup(facts.workspace)}” is held: its apply ${stripMarkup(facts.reason)}.`;
  }
}

/**
 * Makes users' text safe to show in any chat tool. Each tool has its own markup and escapes, so only characters that
 * none of them interprets are kept. The tools also turn bare addresses into links, so a dot or a colon inside a word is
 * replaced by a lookalike. An underscore is kept only inside a word, where it starts no emphasis.
 */
function stripMarkup(text: string): string {
  return truncate(text, MAX_QUOTE_LENGTH)
    .replace(/\s+/g, " ")
    .replace(/[^\p{L}\p{M}\p{N} _.,:;=+%/()'"…-]/gu, "·")
    .replace(/(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])/g, "·")
    .replace(/\.(?=\S)/g, "\u2024")
    .replace(/:(?=\S)/g, "\u2236");
}
