import { useState } from "preact/hooks";
import { printable, truncate } from "../../../model/text.js";
import { Card, Loaded } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";

const MAX_VALUE_LENGTH = 2000;
/** A version's outputs never change, so this only mends an error that has passed. */
const POLL_MS = 600_000;

interface OutputsProps {
  workspace: string;
  stateVersion: number;
}

/** The server reads the whole state for these, so they are fetched only when someone asks to see them. */
export function Outputs(props: OutputsProps) {
  const [isOpen, setOpen] = useState(false);
  return (
    <Card flush>
      <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
        <summary class="card-body">
          <strong>Outputs</strong>
        </summary>
        {isOpen && <OutputTable {...props} />}
      </details>
    </Card>
  );
}

function OutputTable({ workspace, stateVersion }: OutputsProps) {
  const live = useLive((call) => client.terraform.getOutputs({ workspace }, call), [workspace, stateVersion], POLL_MS);
  return (
    <Loaded live={live}>
      {({ outputs }) => (
        <Table
          rows={outputs}
          getKey={({ name }) => name}
          empty={<p class="card-body muted">Its state has none.</p>}
          columns={[
            { title: "Output", kind: "main", cell: ({ name }) => <NameCell name={printable(name)} /> },
            {
              title: "Value",
              kind: "text",
              cell: ({ sensitive, valueJson }) =>
                sensitive ? <span class="muted">Sensitive</span> : <code>{formatValue(valueJson)}</code>,
            },
          ]}
        />
      )}
    </Loaded>
  );
}

/** A line break in JSON is only layout. The text is not parsed, since that would round long numbers. */
function formatValue(json: string): string {
  return printable(truncate(json.replace(/\r?\n\s*/g, " "), MAX_VALUE_LENGTH));
}
