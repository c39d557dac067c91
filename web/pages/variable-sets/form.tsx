// A set's variables are edited with the cards of a workspace's form, as if they were a workspace's settings.
import { create } from "@bufbuild/protobuf";
import { useState } from "preact/hooks";
import { refusalOf } from "../../../model/refusal.js";
import { pickValues, toSettings } from "../../../model/variable-sets.js";
import { type VariableSet, VariableSetSchema } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import { Field, Form } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { PoolField } from "../../components/pool-field.js";
import { RowsField } from "../../components/rows-field.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { blameField } from "../../data/field-error.js";
import { readRows, readText } from "../../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { hasRole, hasRoleInPool } from "../../data/rights.js";
import { CREDENTIALS } from "../workspaces/settings/credentials.js";
import { applyEdits, listEdits } from "../workspaces/settings/edits.js";
import { VARIABLES } from "../workspaces/settings/variables.js";
import { TRAIL } from "./variable-set.js";

const SECTIONS = [VARIABLES, CREDENTIALS];
const SETTINGS = SECTIONS.flatMap(({ settings }) => settings);

export function NewVariableSetPage() {
  return (
    <Page title="New variable set" trail={TRAIL}>
      {hasRoleInPool("operator") ? <SetForm set={create(VariableSetSchema)} /> : <NeedsOperator />}
    </Page>
  );
}

export function VariableSetSettingsPage({ name }: { name: string }) {
  const live = useLive((call) => client.variableSets.getVariableSet({ name }, call), [name], SLOW_POLL_MS);
  return (
    <Page title={`Settings of ${name}`} trail={[...TRAIL, [name, `variable-sets/${name}`]]}>
      <Loaded live={live}>
        {({ variableSet: set }) =>
          set && hasRole("operator", { pool: set.pool }) ? <SetForm set={set} /> : <NeedsOperator />
        }
      </Loaded>
    </Page>
  );
}

function NeedsOperator() {
  return <Notice tone="quiet">This needs the role operator in a whole pool. Ask an admin.</Notice>;
}

function SetForm({ set }: { set: VariableSet }) {
  const { go } = useAddress();
  // Later polls must not change the fields under the user's hands.
  const [initial] = useState(set);
  const isNew = initial.name === "";
  const settings = toSettings(initial.values);
  async function submit(form: FormData, shown: FormData) {
    const variableSet = {
      ...initial,
      name: initial.name || readText(form, "name"),
      pool: initial.pool || readText(form, "pool"),
      description: readText(form, "description"),
      workspacePatterns: readRows(form, "workspace_patterns").map(([pattern]) => pattern),
      values: pickValues(applyEdits(settings, listEdits(SETTINGS, shown, form))),
    };
    if (isNew) await blameField(client.variableSets.createVariableSet({ variableSet }), { already_exists: "name" });
    else await blameField(update(variableSet));
    go(`variable-sets/${variableSet.name}`);
  }
  const back = (
    <a class="button" href={isNew ? "variable-sets" : `variable-sets/${initial.name}`}>
      Go back
    </a>
  );
  return (
    <div class="narrow">
      <Form verb={isNew ? "Create the variable set" : "Save"} submit={submit} back={back}>
        <Card title="General">
          {isNew && (
            <div class="fields">
              <Field label="Name" name="name" required placeholder="aws-production" />
              <PoolField needs="operator" />
            </div>
          )}
          <Field label="Description" name="description" initial={initial.description} />
          <RowsField
            legend="Workspaces"
            name="workspace_patterns"
            noun="pattern"
            hint="Names in the set's pool, where * is any text. A workspace's own variable wins over the set's."
            cells={[{ label: "Text", placeholder: "prod-*" }]}
            initial={initial.workspacePatterns.map((pattern) => [pattern])}
          />
        </Card>
        {SECTIONS.map(({ title, Fields }) => (
          <Card key={title} title={title}>
            <Fields name={undefined} initial={settings} />
          </Card>
        ))}
      </Form>
    </div>
  );
}

async function update(variableSet: VariableSet): Promise<void> {
  try {
    await client.variableSets.updateVariableSet({ variableSet });
  } catch (cause) {
    if (refusalOf(cause) !== "wrong_state") throw cause;
    const { variableSet: latest } = await client.variableSets.getVariableSet({ name: variableSet.name });
    if (latest?.revision === variableSet.revision) throw cause;
    throw new Error(`nothing was saved, since ${latest?.updatedBy} has changed the set; reload the page`, { cause });
  }
}
