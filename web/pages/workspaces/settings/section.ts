import { create } from "@bufbuild/protobuf";
import type { ComponentType } from "preact";
import { type EngineSettings, EngineSettingsSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import type { Row } from "../../../data/form-values.js";
import type { Setting } from "./edits.js";

export interface SectionProps {
  /** Undefined for a new workspace. */
  name: string | undefined;
  initial: WorkspaceSettings;
}

/** A card of the workspace form: its fields, and the settings that they stand for. */
export interface Section {
  title: string;
  Fields: ComponentType<SectionProps>;
  settings: Setting[];
}

export function ensureEngine(settings: WorkspaceSettings): EngineSettings {
  settings.engine ??= create(EngineSettingsSchema);
  return settings.engine;
}

export function fromRecord(values: Record<string, string> = {}): Row[] {
  return Object.entries(values).sort(([a], [b]) => a.localeCompare(b));
}

export function toRecord(rows: Row[]): Record<string, string> {
  return Object.fromEntries(rows.map(([name, value = ""]) => [name, value]));
}
