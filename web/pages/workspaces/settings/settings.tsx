import { create } from "@bufbuild/protobuf";
import { useRef, useState } from "preact/hooks";
import {
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Form } from "../../../components/form.js";
import { Notice } from "../../../components/notice.js";
import { Card, Loaded, Page } from "../../../components/page.js";
import { useAddress } from "../../../data/address.js";
import { client } from "../../../data/client.js";
import { blameField } from "../../../data/field-error.js";
import { readText } from "../../../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../../../data/live.js";
import { hasRole, hasRoleInPool } from "../../../data/rights.js";
import { AUTOMATION } from "./automation.js";
import { CREDENTIALS } from "./credentials.js";
import { applyEdits, listConflicts, listEdits } from "./edits.js";
import { ENGINE } from "./engine.js";
import { GENERAL } from "./general.js";
import { REPOSITORY } from "./repository.js";
import type { SectionProps } from "./section.js";
import { STATE } from "./state.js";
import { VARIABLES } from "./variables.js";

const SECTIONS = [GENERAL, REPOSITORY, ENGINE, VARIABLES, CREDENTIALS, AUTOMATION, STATE];
const SETTINGS = SECTIONS.flatMap(({ settings }) => settings);
const FIELDS = { already_exists: "name", "settings.repo.name": "repo" };
const TRAIL: [string, string][] = [["Workspaces", "workspaces"]];

export function NewWorkspacePage() {
  const { go } = useAddress();
  const blank = create(WorkspaceSettingsSchema);
  async function submit(form: FormData, shown: FormData) {
    const name = readText(form, "name");
    // The pool that the form suggests is no edit, and must be sent all the same.
    const settings = { ...applyEdits(blank, listEdits(SETTINGS, shown, form)), pool: readText(form, "pool") };
    await blameField(client.terraform.createWorkspace({ name, settings }), FIELDS);
    go(`workspaces/${name}`);
  }
  return (
    <Page title="New workspace" trail={TRAIL}>
      {hasRoleInPool("operator") ? (
        <div class="narrow">
          <Form verb="Create the workspace" submit={submit} back={<Back to="workspaces" />}>
            <Sections name={undefined} initial={blank} />
          </Form>
        </div>
      ) : (
        <Notice tone="quiet">Creating a workspace needs the role operator in a whole pool. Ask an admin.</Notice>
      )}
    </Page>
  );
}

export function WorkspaceSettingsPage({ name }: { name: string }) {
  const live = useLive((call) => client.terraform.getWorkspace({ name }, call), [name], SLOW_POLL_MS);
  return (
    <Page title={`Settings of ${name}`} trail={[...TRAIL, [name, `workspaces/${name}`]]}>
      <Loaded live={live}>
        {({ workspace }) =>
          workspace?.settings && hasRole("operator", { pool: workspace.settings.pool, workspace: name }) ? (
            <EditForm name={name} settings={workspace.settings} />
          ) : (
            <Notice tone="quiet">Changing this workspace needs the role operator on it. Ask an admin.</Notice>
          )
        }
      </Loaded>
    </Page>
  );
}

function EditForm({ name, settings }: { name: string; settings: WorkspaceSettings }) {
  const { go } = useAddress();
  // Later polls must not change the fields under the user's hands.
  const [initial] = useState(settings);
  const known = useRef(initial);
  async function submit(form: FormData, shown: FormData) {
    const edits = listEdits(SETTINGS, shown, form);
    if (edits.length > 0) {
      const { workspace } = await client.terraform.getWorkspace({ name });
      if (!workspace?.settings) throw new Error("the server sent no settings, so nothing was saved");
      const { settings: latest, revision } = workspace;
      const conflicts = listConflicts(edits, known.current, latest);
      if (conflicts.length > 0) {
        known.current = latest;
        const problem = `nothing was saved, since someone else has also changed ${conflicts.join(" and ")}`;
        throw new Error(`${problem}; save again to replace that, or reload the page to see it`);
      }
      await blameField(
        client.terraform.updateWorkspace({ name, revision, settings: applyEdits(latest, edits) }),
        FIELDS,
      );
    }
    go(`workspaces/${name}`);
  }
  return (
    <div class="narrow">
      <Form verb="Save" submit={submit} back={<Back to={`workspaces/${name}`} />}>
        <Sections name={name} initial={initial} />
      </Form>
    </div>
  );
}

function Sections(props: SectionProps) {
  return (
    <>
      {SECTIONS.map(({ title, Fields }) => (
        <Card key={title} title={title}>
          <Fields {...props} />
        </Card>
      ))}
    </>
  );
}

function Back({ to }: { to: string }) {
  return (
    <a class="button" href={to}>
      Go back
    </a>
  );
}
