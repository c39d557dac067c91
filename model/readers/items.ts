import { UsageError } from "../errors.js";
import { LIMITS } from "../limits.js";
import { createFileError, findLineNumber, getDisplayName } from "./text.js";

const MAX_ITEM_BYTES = LIMITS.stringBytes - "MUSTER_JOB_ITEM=".length;

/** Reads the lines that are not blank. They are matched one by one, since a file may hold millions of empty ones. */
export function parseItems(file: string, text: string): string[] {
  const items: string[] = [];
  for (const { 0: line, index } of text.matchAll(text.includes("\n") ? /[^\r\n][^\n]*/g : /[^\r]+/g)) {
    const item = line.endsWith("\r") ? line.slice(0, -1) : line;
    if (item.trim() === "") continue;
    const createError = (message: string) => createFileError(file, findLineNumber(text, index), message);
    // A character takes at most three bytes for each UTF-16 unit, so short items need not be measured.
    if (item.length > MAX_ITEM_BYTES / 3 && new TextEncoder().encode(item).length > MAX_ITEM_BYTES)
      throw createError(`this line is longer than the limit of ${MAX_ITEM_BYTES} bytes; pass it in a file`);
    if (items.length === LIMITS.jobsPerSubmission)
      throw createError(`a batch has ${LIMITS.jobsPerSubmission} items at most; split the list`);
    items.push(item);
  }
  if (items.length === 0) throw new UsageError(`${getDisplayName(file)} has no items; give one on each line`);
  return items;
}
