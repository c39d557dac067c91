import { LIMITS } from "../../model/limits.js";
import { UsageError } from "../failure.js";
import { mistakeAt, nameOf, readLines } from "./lines.js";

const LONGEST_ITEM = LIMITS.stringBytes - "MUSTER_JOB_ITEM=".length;

/** The lines that are not blank. It stops at a limit, since the file may have no end. */
export async function readItems(file: string): Promise<string[]> {
  const items: string[] = [];
  let number = 0;
  for await (const lines of readLines(file, LIMITS.requestBytes)) {
    for (const line of lines) {
      number++;
      if (line.trim() === "") continue;
      if (Buffer.byteLength(line) > LONGEST_ITEM)
        throw mistakeAt(file, number, `this line is longer than the limit of ${LONGEST_ITEM} bytes; pass it in a file`);
      if (items.push(line) > LIMITS.jobsPerSubmission)
        throw mistakeAt(file, number, `a batch has ${LIMITS.jobsPerSubmission} items at most; split the list`);
    }
  }
  if (items.length === 0) throw new UsageError(`${nameOf(file)} has no items; give one on each line`);
  return items;
}
