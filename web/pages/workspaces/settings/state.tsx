import { RowsField } from "../../../components/rows-field.js";
import { defineList } from "./edits.js";
import { ensureEngine, fromRecord, type Section, type SectionProps, toRecord } from "./section.js";
import { NAME_AND_VALUE } from "./variables.js";

const readers = defineList({
  field: "share_state_with",
  noun: "the sharing with",
  get: ({ shareStateWith }) => shareStateWith.map((name) => [name]),
  set: (settings, rows) => Object.assign(settings, { shareStateWith: rows.map(([name]) => name) }),
});

const backend = defineList({
  field: "backend_config",
  noun: "the backend setting",
  get: ({ engine }) => fromRecord(engine?.backendConfig),
  set: (settings, rows) => Object.assign(ensureEngine(settings), { backendConfig: toRecord(rows) }),
});

export const STATE: Section = { title: "State", Fields, settings: [readers, backend] };

function Fields({ initial }: SectionProps) {
  return (
    <>
      <RowsField
        legend="Shared with"
        name={readers.field}
        noun="workspace"
        hint="The jobs of these workspaces may read this state."
        cells={[{ label: "Name" }]}
        initial={readers.get(initial)}
      />
      <RowsField
        legend="Backend settings"
        name={backend.field}
        noun="backend setting"
        hint="For a configuration with a backend of its own, as with -backend-config."
        cells={NAME_AND_VALUE}
        initial={backend.get(initial)}
      />
    </>
  );
}
