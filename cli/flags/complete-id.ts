import type { JobClient } from "../../client/job-client.js";
import { isBatchId, isPipelineId, toMemberId } from "../../model/ids.js";
import { UsageError } from "../terminal/failure.js";

// An ID starts with its time, and so with a digit. A member is named by the start of its batch's ID, an i and its index.
const SHORT_ID = /^(?:([a-z]+)_)?(\d[0-9a-hjkmnp-tv-z]{3,17})(?:i(\d+))?$/;
const WHOLE_LENGTH = 18;
const MAX_SHOWN = 5;

/**
 * Returns the ID of the job, batch or pipeline that starts with the text. A whole ID costs no call. Text that matches
 * nothing is returned as it is, so that the command says what is missing.
 */
export async function completeJobId(
  connect: () => JobClient,
  text: string,
  kinds = ["job", "batch", "pipeline"],
): Promise<string> {
  const short = parseShortId(text, kinds);
  if (!short) return text;
  const { start, index } = short;
  const kind = index === undefined ? short.kind : "batch";
  // A member's ID starts with job_ too, so that text may have been copied from any batch that starts alike.
  const prefix = kind && kind !== "job" ? `${kind}_${start}` : start;
  const { ids } = await connect().jobs.findJobIds({ prefix });
  const wanted = ids.filter((id) => (kind === "job" ? !isPipelineId(id) : kinds.some((each) => id.startsWith(each))));
  const id = chooseOnlyId(text, wanted);
  if (id === undefined) return text;
  if (kind === "job" && isBatchId(id))
    throw new UsageError(`${text} is the start of the IDs of the members of ${id}; give more of the ID`);
  return index === undefined ? id : toMemberId(id, Number(index));
}

/** Does the same for a kind that is few enough to list. Where a command takes a name too, the name comes first. */
export async function completeListedId(
  text: string,
  kind: string,
  list: () => Promise<{ id: string; name?: string }[]>,
): Promise<string> {
  const short = parseShortId(text, [kind]);
  if (!short || short.index !== undefined) return text;
  const listed = await list();
  if (listed.some(({ name }) => name === text)) return text;
  const ids = listed.map(({ id }) => id).filter((id) => id.startsWith(`${kind}_${short.start}`));
  return chooseOnlyId(text, ids) ?? text;
}

/** Returns undefined for a whole ID too. */
function parseShortId(text: string, kinds: string[]) {
  const [, kind, start, index] = SHORT_ID.exec(text.toLowerCase()) ?? [];
  if (!start || (kind && (!kinds.includes(kind) || start.length === WHOLE_LENGTH))) return undefined;
  return { kind, start, index };
}

function chooseOnlyId(text: string, ids: string[]): string | undefined {
  if (ids.length <= 1) return ids[0];
  const shown = `${ids.slice(0, MAX_SHOWN).join(", ")}${ids.length > MAX_SHOWN ? " and more" : ""}`;
  throw new UsageError(`${text} is the start of ${shown}; give more of the ID`);
}
