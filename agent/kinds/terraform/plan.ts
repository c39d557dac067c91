import { isAbsolute, join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { withScratch } from "../../../client/files/scratch.js";
import { MiB } from "../../../model/units.js";
import { Engine } from "../../../proto/gen/muster/v1/job_pb.js";
import { PlanSummarySchema } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Site } from "../kind.js";
import { aliasOf, tempAliasOf } from "./alias.js";
import { type Manifest, packBundle, whyUnusable } from "./bundle.js";
import { askedOf, notesOf } from "./job.js";
import { readJobFile, trueFolder } from "./job-files.js";
import { BACKEND_RECORD, PLAN_JSON } from "./layout.js";
import { type ShownPlan, summarize } from "./summary.js";
import { transferOf } from "./transfer.js";

interface BackendRecord {
  backend?: { type?: string; config?: { path?: string | null } };
}

const LARGEST_JSON = 256 * MiB;

export async function savePlan(site: Site): Promise<void> {
  const { engine, version } = notesOf(site);
  const { ownBackend } = askedOf(site.spec).options;
  if (ownBackend) await requireLastingBackend(site);
  const json = await readJobFile(site.folder, PLAN_JSON, LARGEST_JSON);
  const shown = parse<ShownPlan>(json);
  if (!json || !shown) throw new Error(`"${engine} show -json" did not print JSON; check TF_CLI_ARGS and any wrapper`);
  const summary = create(PlanSummarySchema, {
    ...summarize(shown),
    engine: engine === "tofu" ? Engine.TOFU : Engine.TERRAFORM,
    engineVersion: version,
    ownBackend,
  });
  const manifest = await manifestOf(site, json);
  if (manifest.holdsFolder) site.say(whyUnusable(manifest.holdsFolder));
  await withScratch(site.temp, async (bundle) => {
    await packBundle(site, manifest, bundle);
    await transferOf(site).savePlan(summary, { json, bundle });
  });
}

/** Otherwise an apply would leave its state in a folder that is then removed. */
async function requireLastingBackend(site: Site): Promise<void> {
  const record = await readJobFile(site.folder, join(notesOf(site).root, BACKEND_RECORD), MiB);
  const { type = "local", config } = parse<BackendRecord>(record)?.backend ?? {};
  if (type !== "local" || isAbsolute(config?.path ?? "")) return;
  throw new Error("its state would be a file in the job's folder; remove the backend block, so that Muster holds it");
}

async function manifestOf(site: Site, json: Buffer): Promise<Manifest> {
  // The job's TMPDIR starts the same way.
  const folders = [site.folder, await trueFolder(site.folder), tempAliasOf(site)];
  const holdsFolder = folders.find((folder) => json.includes(JSON.stringify(folder).slice(1, -1))) ?? null;
  return { holdsAlias: json.includes(aliasOf(site)), holdsFolder };
}

/** The parser's own message may quote a secret. */
function parse<T>(json: Buffer | undefined): T | undefined {
  try {
    return JSON.parse(json?.toString() ?? "") as T;
  } catch {
    return undefined;
  }
}
