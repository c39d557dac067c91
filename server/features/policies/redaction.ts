// A policy sees a plan's sensitive values, and its messages go to viewers and pull requests. Masking alone would miss a
// value that the policy has changed or only tested, as in "the password starts with hun". So the policy runs a second
// time, on a copy of the plan without those values, and a message is shown to all only if that run gives it too.
import { type EnginePlan, isContainer } from "../../../model/review/engine-plan.js";
import {
  createMask,
  identifyCopy,
  type JobSecrets,
  listSensitive,
  MASK_TEXT,
  prepareRedaction,
} from "../../../model/review/redaction.js";
import { listSecretForms } from "../../../model/secret-forms.js";
import { truncate } from "../../../model/text.js";
import { openSecrets } from "../../base/secrets/uses.js";
import type { Context } from "../../core/state/context.js";
import { findSpecOutline } from "../../core/state/specs.js";
import { mapInSlices } from "../../platform/pacing/slices.js";
import type { PlanRow } from "../terraform/store/plan-store.js";
import { openEarlierSecrets } from "../terraform/workspaces/earlier-secrets.js";
import type { Finding } from "./conftest/run.js";
import type { Report } from "./results.js";

const MAX_TEXT_LENGTH = 1000;

/** `listTexts` runs the policy on another plan. */
export async function redactFindings(
  context: Context,
  row: PlanRow,
  json: Buffer,
  findings: Finding[],
  listTexts: (json: Buffer) => Promise<string[]>,
): Promise<Report["messages"]> {
  const secrets = await openPlanSecrets(context, row);
  const plan = parsePlan(json);
  if (!secrets || !plan) return hideFindings(findings);
  const { mask, scrubbed } = await scrubPlan(plan, secrets);
  const safe = new Set(scrubbed ? await listTexts(scrubbed) : findings.map(({ text }) => text));
  return findings.map(({ warning, text, rule }) => {
    const masked = mask(text);
    const shortened = truncate(masked, MAX_TEXT_LENGTH);
    const isSafe = safe.has(text) || safe.has(masked);
    return isSafe ? { warning, text: shortened } : { warning, text: describeHidden(rule), detail: shortened };
  });
}

export function hideFindings(findings: Finding[]): Report["messages"] {
  return findings.map(({ warning, rule }) => ({ warning, text: describeHidden(rule) }));
}

function describeHidden(rule: string | undefined): string {
  return `${rule ? `a message of ${rule}` : "the error"} is hidden, since it may depend on a sensitive value`;
}

/** `scrubbed` is undefined if the plan has nothing to hide. */
async function scrubPlan(plan: EnginePlan, secrets: JobSecrets) {
  const { mask, isCopy } = prepareRedaction(plan, secrets)();
  const sensitive = new Set(listSensitive(plan, secrets).map(({ value, key }) => identifyCopy(value, key)));
  let hasHidden = false;
  const track = <Value>(before: unknown, after: Value) => {
    hasHidden ||= before !== after;
    return after;
  };
  // A stand-in has the type of what it hides, so that the policy's functions still take it.
  const scrub = (value: unknown, key: string): unknown => {
    if (isContainer(value) && isCopy(value, key)) return track(value, Array.isArray(value) ? [] : {});
    if (Array.isArray(value)) return value.map((item, index) => scrub(item, String(index)));
    if (isContainer(value))
      return Object.fromEntries(
        Object.entries(value).map(([name, item]) => [track(name, mask(name)), scrub(item, name)]),
      );
    const isSensitive = sensitive.has(identifyCopy(value, key));
    if (typeof value === "string") return track(value, isSensitive ? MASK_TEXT : mask(value));
    if (typeof value === "number") return track(value, isSensitive || mask(`${value}`) !== `${value}` ? 0 : value);
    return track(value, isSensitive ? false : value);
  };
  const members = await mapInSlices(Object.entries(plan), ([key, value]) => [key, scrub(value, key)]);
  return { mask, scrubbed: hasHidden ? Buffer.from(JSON.stringify(Object.fromEntries(members))) : undefined };
}

/** Returns undefined if one of the plan's secrets has gone, in which case nothing can be shown to be safe. */
async function openPlanSecrets(context: Context, { id, workspace }: PlanRow): Promise<JobSecrets | undefined> {
  const { db } = context;
  const spec = await findSpecOutline(db, id);
  const { values } = (await openSecrets(context, db, [spec]))(spec);
  if (!values) return undefined;
  const all = [...Object.values(values), ...(await openEarlierSecrets(context, db, workspace, spec))];
  const { exact, wrapped } = listSecretForms(all.map((value) => Buffer.from(value)));
  const forms = [...exact, ...wrapped].map((form) => Buffer.from(form, "latin1").toString());
  return { mask: createMask(forms), variables: spec.secrets.map(({ variable }) => variable) };
}

/** Returns undefined for invalid JSON, because the parser's error message may quote a secret. */
function parsePlan(json: Buffer): EnginePlan | undefined {
  try {
    return JSON.parse(json.toString());
  } catch {
    return undefined;
  }
}
