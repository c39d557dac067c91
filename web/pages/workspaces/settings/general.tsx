import { Checkbox, Field } from "../../../components/form.js";
import { PoolField } from "../../../components/pool-field.js";
import { RowsField } from "../../../components/rows-field.js";
import { hasRole } from "../../../data/rights.js";
import { defineList, defineValue } from "./edits.js";
import type { Section, SectionProps } from "./section.js";

const tags = defineList({
  field: "tags",
  noun: "the tag",
  get: (settings) => settings.tags.map((tag) => [tag]),
  set: (settings, rows) => Object.assign(settings, { tags: rows.map(([tag]) => tag) }),
});

export const GENERAL: Section = {
  title: "General",
  Fields,
  settings: [
    defineValue(
      "pool",
      "the pool",
      ({ pool }) => pool,
      (settings, pool) => Object.assign(settings, { pool }),
    ),
    defineValue(
      "require_approval",
      "whether it requires approval",
      ({ requireApproval }) => (requireApproval ? "on" : ""),
      (settings, value) => Object.assign(settings, { requireApproval: value === "on" }),
    ),
    defineValue(
      "state_only",
      "whether it only stores state",
      ({ stateOnly }) => (stateOnly ? "on" : ""),
      (settings, value) => Object.assign(settings, { stateOnly: value === "on" }),
    ),
    tags,
  ],
};

function Fields({ name, initial }: SectionProps) {
  const { pool, requireApproval, stateOnly } = initial;
  const isApprovalFixed = requireApproval && !hasRole("admin", { pool, workspace: name });
  return (
    <>
      <div class="fields">
        {name === undefined && <Field label="Name" name="name" required placeholder="network-staging" />}
        {name === undefined || hasRole("operator", { pool }) ? (
          <PoolField needs="operator" initial={pool} />
        ) : (
          <Field label="Pool" name="pool" initial={pool} readOnly hint="An operator of the whole pool can move it." />
        )}
      </div>
      <Checkbox name="require_approval" on={requireApproval} isFixed={isApprovalFixed}>
        Require approval: nobody applies their own plan. Only an admin can turn this off.
      </Checkbox>
      <Checkbox name="state_only" on={stateOnly}>
        Only store the state, while the engine runs on users' machines
      </Checkbox>
      <RowsField
        legend="Tags"
        name={tags.field}
        noun="tag"
        hint="A cloud block can select workspaces by them."
        cells={[{ label: "Text", placeholder: "KEY or KEY=VALUE" }]}
        initial={tags.get(initial)}
      />
    </>
  );
}
