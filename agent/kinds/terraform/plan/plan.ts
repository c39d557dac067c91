import { dirname, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { withTempFile } from "../../../../client/files/temp-file.js";
import { type EnginePlan, parseExactly } from "../../../../model/review/engine-plan.js";
import { writeRedactedPlan } from "../../../../model/review/redacted-plan.js";
import { Engine } from "../../../../proto/gen/muster/v1/job_pb.js";
import { PlanSummarySchema } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { INNER_TEMP, locateAttemptRoot } from "../../../data-folder/layout.js";
import { shortenTemp } from "../../../data-folder/short-temp.js";
import type { CollectContext, JobContext } from "../../common/kind.js";
import { findPlanAlias, locateWorkspaceAlias } from "../common/alias.js";
import { getNotes, getTerraformSpec } from "../common/job.js";
import { readJobFile, resolveJobFolder } from "../common/job-files.js";
import { MAX_PLAN_JSON_BYTES, PLAN_JSON } from "../common/layout.js";
import { openTransfer } from "../common/transfer.js";
import { findLocalStatePath, requireDurableState } from "../state/local-backend.js";
import { type BundleManifest, explainUnusablePlan, packBundle } from "./bundle.js";
import { refuseMovedPaths } from "./moved-paths.js";
import { makeReview } from "./review.js";
import { summarize } from "./summary.js";

export async function savePlan(context: CollectContext): Promise<void> {
  const { engine, version, directory = "", acceptsNewPath, hclVariables } = getNotes(context);
  const { ownBackend, targets, refreshOnly, skipRefresh, cloudHostname } = getTerraformSpec(context.spec).options;
  const statePath = ownBackend ? await findLocalStatePath(context) : undefined;
  requireDurableState(context, statePath);
  const json = await readJobFile(context.folder, PLAN_JSON, MAX_PLAN_JSON_BYTES);
  const shown = parsePlan(json);
  if (!json || !shown) throw new Error(`"${engine} show -json" did not print JSON; check TF_CLI_ARGS and any wrapper`);
  const alias = await findPlanAlias(context);
  if (!acceptsNewPath) refuseMovedPaths(shown, alias, directory);
  const mask = await context.fetchMask();
  const review = makeReview(shown, context.spec, mask);
  const variables = context.spec.secrets.map(({ variable }) => variable);
  const redacted = cloudHostname && mask ? Buffer.from(writeRedactedPlan(shown, { mask, variables })) : undefined;
  const summary = create(PlanSummarySchema, {
    ...summarize(shown, review, refreshOnly),
    partial: targets.length > 0 || skipRefresh || shown.complete === false,
    engine: engine === "tofu" ? Engine.TOFU : Engine.TERRAFORM,
    engineVersion: version,
    ownBackend,
    hclVariables,
  });
  const manifest = { ...(await buildManifest(context, json, alias)), statePath };
  if (manifest.holdsFolder) context.say(explainUnusablePlan(manifest.holdsFolder));
  await withTempFile(context.temp, async (bundle) => {
    await packBundle(context, manifest, bundle);
    await openTransfer(context).savePlan(summary, {
      json,
      bundle,
      review: Buffer.from(JSON.stringify(review)),
      redacted,
    });
  });
}

async function buildManifest(context: JobContext, json: Buffer, alias: string): Promise<BundleManifest> {
  // The job's folder and its TMPDIR share a parent. An attempt that version 0.1.0 started has the work folder there.
  const paths = [context.folder, await resolveJobFolder(context.folder), shortenTemp(context.folder)];
  const folders = context.folder.startsWith(`${locateAttemptRoot(context.key)}/`)
    ? paths.map((path) => dirname(path))
    : paths;
  const innerTemp = join(locateWorkspaceAlias(context), INNER_TEMP);
  const holdsFolder = [...folders, innerTemp].find((path) => json.includes(JSON.stringify(path).slice(1, -1))) ?? null;
  return { holdsAlias: json.includes(alias), usesWorkspacePath: alias === locateWorkspaceAlias(context), holdsFolder };
}

/** Returns undefined for invalid JSON, because the parser's error message may quote a secret. */
function parsePlan(json: Buffer | undefined): EnginePlan | undefined {
  try {
    return parseExactly(json?.toString() ?? "") as EnginePlan;
  } catch {
    return undefined;
  }
}
