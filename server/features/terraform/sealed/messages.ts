// Encrypts workspace settings and plan summaries. The core encrypts the specs, configurations and logs of plans and
// applies.

import { redactEngineSettings, redactValues } from "../../../../model/spec/redaction.js";
import {
  type PlanSummary,
  PlanSummarySchema,
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { SealingBacklog } from "../../../base/secrets/backlog.js";
import type { Cipher, CipherSource } from "../../../base/secrets/cipher.js";
import { isClear, SealedMessage } from "../../../base/secrets/sealed.js";
import { columns } from "../../../platform/db/columns.js";
import { sql } from "../../../platform/db/sql.js";

const SETTINGS = new SealedMessage(WorkspaceSettingsSchema, redactSettings);
// The label names no workspace, so that the stored bytes stay readable when a workspace is undeleted under another
// name.
const SETTINGS_LABEL = "workspace settings";

// Summaries are encrypted because a resource's address can contain a variable's value as its instance key.
const SUMMARY = new SealedMessage(PlanSummarySchema, redactSummary);

/** It leaves out the settings that extensions keep in tables of their own. */
export function sealSettings(cipher: Cipher, settings: WorkspaceSettings): Buffer {
  return SETTINGS.seal(cipher, { ...settings, after: [], drift: "", repo: undefined }, SETTINGS_LABEL);
}

export function openSettings(getCipher: CipherSource, stored: Buffer): Promise<WorkspaceSettings> {
  return SETTINGS.open(getCipher, stored, SETTINGS_LABEL);
}

/**
 * Reads the settings without the key, as viewers see them: variables, environment and backend settings have their names
 * but empty values.
 */
export function readSettingsOutline(stored: Buffer): WorkspaceSettings {
  return redactSettings(SETTINGS.readOutline(stored));
}

export function sealSummary(cipher: Cipher, planId: string, summary: PlanSummary): Buffer {
  return SUMMARY.seal(cipher, summary, `the summary of ${planId}`);
}

export function openSummary(getCipher: CipherSource, planId: string, stored: Buffer): Promise<PlanSummary> {
  return SUMMARY.open(getCipher, stored, `the summary of ${planId}`);
}

/** Reads the summary without the key, and so without its lists of changes. */
export function readSummaryOutline(stored: Buffer): PlanSummary {
  return redactSummary(SUMMARY.readOutline(stored));
}

const SETTINGS_BACKLOG: SealingBacklog<{ settings: Buffer }> = {
  table: "workspaces",
  condition: isClear(sql`settings`),
  columns: columns("workspaces", "settings"),
  portion: 10,
  seal: async ({ settings }, { getCipher }) =>
    sql`settings = ${sealSettings(await getCipher(), await openSettings(getCipher, settings))}`,
};

const SUMMARY_BACKLOG: SealingBacklog<{ id: string; summary: Buffer }> = {
  table: "plans",
  condition: isClear(sql`summary`),
  columns: columns("plans", "id, summary").notNull("summary"),
  portion: 10,
  seal: async ({ id, summary }, { getCipher }) =>
    sql`summary = ${sealSummary(await getCipher(), id, await openSummary(getCipher, id, summary))}`,
};

export const TERRAFORM_BACKLOGS: SealingBacklog[] = [
  SETTINGS_BACKLOG,
  { ...SETTINGS_BACKLOG, table: "deleted_workspaces" },
  SUMMARY_BACKLOG,
];

function redactSummary(summary: PlanSummary): PlanSummary {
  return { ...summary, changes: [], outputs: [], drift: [], deferred: [] };
}

function redactSettings(settings: WorkspaceSettings): WorkspaceSettings {
  return {
    ...settings,
    env: redactValues(settings.env),
    engine: settings.engine && redactEngineSettings(settings.engine),
  };
}
