import { isAbsolute, join } from "node:path";
import { quoted } from "../../../model/text.js";
import { MiB } from "../../../model/units.js";
import type { Site } from "../kind.js";
import { notesOf } from "./job.js";
import { parseJson, readJobFile } from "./job-files.js";
import { BACKEND_RECORD } from "./layout.js";

interface BackendRecord {
  backend?: { type?: string; config?: { path?: string | null } };
}

const REMEDY = "remove the backend block, so that Muster holds it";

/** The file that the configuration's own backend keeps its state in, if it is the local one. To be called after `init`. */
export async function localStatePath(site: Site): Promise<string | undefined> {
  const record = await readJobFile(site.folder, join(notesOf(site).root, BACKEND_RECORD), MiB);
  const { type = "local", config } = parseJson<BackendRecord>(record)?.backend ?? {};
  return type === "local" ? (config?.path ?? "") : undefined;
}

/** Otherwise an apply would succeed, and leave its state in a place that is then removed. */
export function requireLasting({ discardsWrites }: Site, statePath: string | undefined): void {
  if (statePath === undefined) return;
  if (!isAbsolute(statePath)) throw new Error(`its state would be a file in the job's folder; ${REMEDY}`);
  if (discardsWrites)
    throw new Error(`its state would be the file ${quoted(statePath)}, which a sandbox does not keep; ${REMEDY}`);
}
