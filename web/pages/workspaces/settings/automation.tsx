import { Checkbox, Field } from "../../../components/form.js";
import { RowsField } from "../../../components/rows-field.js";
import { defineList, defineValue } from "./edits.js";
import type { Section, SectionProps } from "./section.js";

const after = defineList({
  field: "after",
  noun: "the link to",
  get: (settings) => settings.after.map((name) => [name]),
  set: (settings, rows) => Object.assign(settings, { after: rows.map(([name]) => name) }),
});

const autoApply = defineValue(
  "auto_apply",
  "whether it applies automatically",
  (settings) => (settings.autoApply ? "on" : ""),
  (settings, value) => Object.assign(settings, { autoApply: value === "on" }),
);

const drift = defineValue(
  "drift",
  "the drift schedule",
  (settings) => settings.drift,
  (settings, cron) => Object.assign(settings, { drift: cron }),
);

export const AUTOMATION: Section = { title: "Automatic plans", Fields, settings: [after, autoApply, drift] };

function Fields({ initial }: SectionProps) {
  return (
    <>
      <RowsField
        legend="After"
        name={after.field}
        noun="upstream workspace"
        hint="Each successful apply in one of these sets off a plan here, with your rights."
        cells={[{ label: "Name" }]}
        initial={after.get(initial)}
      />
      <Checkbox name={autoApply.field} on={initial.autoApply}>
        Apply the plans that the server sets off, unless approval is required. Drift plans are never applied.
      </Checkbox>
      <Field
        label="Drift"
        name={drift.field}
        initial={initial.drift}
        mono
        placeholder="Never"
        hint="When to plan the last applied configuration: a cron expression, or a word such as @daily."
      />
    </>
  );
}
