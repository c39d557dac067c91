// Policies judge the JSON that a plan's job has saved. That job ran its author's code, which could have saved the JSON of
// a harmless plan beside the file of another. So before the apply, the engine prints the JSON of the file that it is about
// to apply, and the job waits until the agent has found it to be the one that was judged.
import { join } from "node:path";
import { getErrorMessage } from "../../../../model/errors.js";
import { isContainer, parseExactly } from "../../../../model/review/engine-plan.js";
import { pause } from "../../../../model/waiting.js";
import { PlanFile } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { locateCredentialsFolder } from "../../../data-folder/layout.js";
import { writePrivateFile } from "../../../system/private-file.js";
import type { JobContext } from "../../common/kind.js";
import { getNotes, getTerraformSpec } from "../common/job.js";
import { readJobFile } from "../common/job-files.js";
import { MAX_PLAN_JSON_BYTES, PLAN_JSON } from "../common/layout.js";
import { buildShellCommand } from "../common/shell.js";
import { openTransfer } from "../common/transfer.js";

/** This file is in the credentials folder, where no file of the plan can be. It is empty if the apply may go on. */
const OBJECTION = "plan.objection";
const POLL_MS = 50;
const MISMATCH = "the saved plan is not the one that its policies have checked, so it is not applied; plan again";

const WAIT = `: >"$1" || exit
muster_tries=0
until [ -e "$2" ]; do
  [ $((muster_tries += 1)) -le 6000 ] || { echo "muster: the agent has not verified the plan in 10 minutes" >&2; exit 1; }
  command -p sleep 0.1
done
command -p rm -f "$1" "$3"
[ ! -s "$2" ] || { command -p cat "$2" >&2; exit 1; }`;

/** The order of these lists means nothing, and the engines write some in that of a Go map, which differs from run to run. */
const UNORDERED = [
  ["relevant_attributes", "checks", "instances", "problems", "child_modules", "resources"],
  ["depends_on", "references", "replace_paths"],
  ["resource_changes", "resource_drift", "deferred_changes", "action_invocations"],
].flat();
/** Under these keys are a resource's own attributes, which may have any name. */
const VALUES = ["before", "after"];

/** Builds the step that follows `show`. It makes the file `marker`, whose name the plan's author cannot know. */
export function buildVerifyStep({ folder, key }: JobContext, marker: string): string[] {
  const paths = [join(folder, marker), join(locateCredentialsFolder(key), OBJECTION), join(folder, PLAN_JSON)];
  return buildShellCommand(WAIT, paths);
}

/** Answers that step, if the job has it. */
export async function verifyPlan(context: JobContext): Promise<void> {
  const { key, signal } = context;
  const { shownMarker } = getNotes(context);
  if (!shownMarker) return;
  const objection = await findObjection(context, shownMarker);
  if (!signal.aborted)
    await writePrivateFile(locateCredentialsFolder(key), OBJECTION, objection && `muster: ${objection}\n`);
}

async function findObjection(context: JobContext, marker: string): Promise<string> {
  try {
    while (!(await readJobFile(context.folder, marker, 0))) {
      await pause(POLL_MS, context.signal);
      context.signal.throwIfAborted();
    }
    const shown = await readJobFile(context.folder, PLAN_JSON, MAX_PLAN_JSON_BYTES);
    const parts: Uint8Array[] = [];
    await openTransfer(context).readPlan(getTerraformSpec(context.spec).planId, PlanFile.JSON, (data) =>
      parts.push(data),
    );
    return shown && isSamePlan(shown, Buffer.concat(parts)) ? "" : MISMATCH;
  } catch (error) {
    return `cannot verify that the saved plan is the one that its policies have checked: ${getErrorMessage(error)}`;
  }
}

export function isSamePlan(shown: Buffer, checked: Buffer): boolean {
  if (shown.equals(checked)) return true;
  const [a, b] = [shown, checked].map(toCanonicalText);
  return a !== undefined && a === b;
}

/** Returns undefined for what no engine prints. The parser's error message may quote a secret. */
function toCanonicalText(json: Buffer): string | undefined {
  const write = (value: unknown, key: string, isValue: boolean): string => {
    if (!isContainer(value)) return JSON.stringify(value);
    if (Array.isArray(value)) {
      const items = value.map((item) => write(item, "", isValue));
      return `[${!isValue && UNORDERED.includes(key) ? items.sort() : items}]`;
    }
    const members = Object.entries(value).map(
      ([name, member]) => `${JSON.stringify(name)}:${write(member, name, isValue || VALUES.includes(name))}`,
    );
    return `{${members}}`;
  };
  try {
    const text = json.toString();
    // With an escape of half a character, a string could pose as one of the numbers that `parseExactly` marks.
    return /(?<!\\)(?:\\\\)*\\ud800/i.test(text) ? undefined : write(parseExactly(text), "", false);
  } catch {
    return undefined;
  }
}
