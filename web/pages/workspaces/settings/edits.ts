// The server replaces a workspace's settings whole. So the form works out which values its user changed, and makes only
// those changes to the latest settings. The rest stays byte for byte, whether the form shows it or not.
import { clone } from "@bufbuild/protobuf";
import { quoted } from "../../../../model/text.js";
import {
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { FieldError } from "../../../data/field-error.js";
import { type Row, readRows, readText } from "../../../data/form-values.js";

/** Every setting is treated as rows, which their first cells identify. A single value is one row. */
export interface Setting {
  field: string;
  /** What messages call one of its rows. */
  noun: string;
  get(settings: WorkspaceSettings): Row[];
  set(settings: WorkspaceSettings, rows: Row[]): void;
  read(form: FormData): Row[];
  findProblem?(row: Row): string | undefined;
}

export interface Edit {
  setting: Setting;
  key: string;
  /** Undefined if it was removed. */
  row: Row | undefined;
}

export function defineList(list: Omit<Setting, "read">): Setting {
  return { ...list, read: (form) => readRows(form, list.field) };
}

export function defineValue(
  field: string,
  noun: string,
  get: (settings: WorkspaceSettings) => string,
  set: (settings: WorkspaceSettings, value: string) => void,
): Setting {
  return {
    field,
    noun,
    get: (settings) => [["", get(settings)]],
    set: (settings, [row]) => set(settings, row?.[1] ?? ""),
    read: (form) => [["", readText(form, field)]],
  };
}

/** It compares with the form as it was first shown, since a control may alter its text, as by dropping a CR. */
export function listEdits(all: Setting[], shown: FormData, given: FormData): Edit[] {
  return all.flatMap((setting) => {
    const rows = setting.read(given);
    const [before, after] = [byKey(setting.read(shown)), byKey(rows)];
    const twice = rows.find((row) => !isSame(row, after.get(row[0])));
    if (twice) throw new FieldError(setting.field, `${quoted(twice[0])} is given two different values; keep one`);
    const keys = [...new Set([...before.keys(), ...after.keys()])];
    const edits = keys
      .filter((key) => !isSame(before.get(key), after.get(key)))
      .map((key) => ({ setting, key, row: after.get(key) }));
    const problem = edits.map(({ row }) => row && setting.findProblem?.(row)).find(Boolean);
    if (problem) throw new FieldError(setting.field, problem);
    return edits;
  });
}

export function applyEdits(latest: WorkspaceSettings, edits: Edit[]): WorkspaceSettings {
  const settings = clone(WorkspaceSettingsSchema, latest);
  for (const { setting, key, row } of edits) {
    const rows = byKey(setting.get(settings));
    if (row) rows.set(key, row);
    else rows.delete(key);
    setting.set(settings, [...rows.values()]);
  }
  return settings;
}

/** Names the edited values that someone else has changed to something else since `known`. */
export function listConflicts(edits: Edit[], known: WorkspaceSettings, latest: WorkspaceSettings): string[] {
  return edits
    .filter(({ setting, key, row }) => {
      const [before, now] = [known, latest].map((settings) => byKey(setting.get(settings)).get(key));
      return !isSame(before, now) && !isSame(now, row);
    })
    .map(({ setting, key }) => (key ? `${setting.noun} ${quoted(key)}` : setting.noun));
}

function byKey(rows: Row[]): Map<string, Row> {
  return new Map(rows.map((row) => [row[0], row]));
}

function isSame(a: Row | undefined, b: Row | undefined): boolean {
  return JSON.stringify(a) === JSON.stringify(b);
}
