import { create, equals } from "@bufbuild/protobuf";
import { EngineSettingsSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import {
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Transaction } from "../../../platform/db/database.js";
import { markPlansStale } from "../store/staleness-store.js";

// No plan depends on these settings. A change to any other, including one that is added later, makes the workspace's
// plans stale.
const IRRELEVANT = {
  shareStateWith: [],
  requireApproval: false,
  tags: [],
  after: [],
  drift: "",
  autoApply: false,
  repo: undefined,
};

export function markStaleIfSettingsDiffer(
  tx: Transaction,
  workspace: string,
  before: WorkspaceSettings,
  after: WorkspaceSettings,
  because = "the settings of its workspace have changed",
): void {
  if (!equals(WorkspaceSettingsSchema, keepRelevant(before), keepRelevant(after)))
    markPlansStale(tx, workspace, because);
}

/**
 * Also normalizes the settings, because clients differ in how they order secrets and in whether they send empty engine
 * settings.
 */
function keepRelevant(settings: WorkspaceSettings): WorkspaceSettings {
  const secrets = settings.secrets.toSorted((a, b) => (a.variable < b.variable ? -1 : 1));
  return { ...settings, ...IRRELEVANT, secrets, engine: settings.engine ?? create(EngineSettingsSchema) };
}
