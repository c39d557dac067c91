import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import { loadCipher } from "../../../base/secrets/cipher.js";
import { readSealedFile } from "../../terraform/sealed/files.js";
import { readSettingsOutline } from "../../terraform/sealed/messages.js";
import { pullState } from "../../terraform/state/http-backend.js";
import { mayReadState } from "../../terraform/state/outputs.js";
import { recordRemoteStateRead } from "../../terraform/store/staleness-store.js";
import {
  type StateRow,
  selectState,
  selectStateBySerial,
  selectStateHistory,
} from "../../terraform/store/state-store.js";
import type { WorkspaceRow } from "../../terraform/store/workspace-store.js";
import { type Answer, API_PATH, type Call } from "../protocol/call.js";
import { type Resource, readPage, toAnswer, toPageAnswer } from "../protocol/documents.js";
import { findByName, findInOrganization, findRouteWorkspace, toWorkspaceId } from "../workspaces/resource.js";

const JSON_TYPE = "application/json";
const ID = /^sv-(\d{1,15})-(.+)$/s;

/**
 * An engine's `init` fails unless it can read some state, although it needs nothing from it for a run on an agent. So
 * whoever may not read the state gets this instead. Whatever the engine prints of it says that it is not the real one, and no provider can read
 * its resource, so nothing can be planned from it.
 */
const STAND_IN = {
  version: 4,
  serial: 0,
  lineage: "only-an-operator-may-read-the-state",
  outputs: { muster: { type: "string", value: "Only an operator's token may read this workspace's state." } },
  resources: [
    {
      mode: "managed",
      type: "terraform_data",
      name: "only_an_operator_may_read_the_state",
      provider: 'provider["terraform.io/builtin/terraform"]',
      instances: [{ schema_version: 999_999, attributes: {} }],
    },
  ],
};

/** The ID is made from the serial, because a new state needs one before it has been uploaded and given a version. */
export function toStateId(workspace: string, serial: number): string {
  return `sv-${serial}-${workspace}`;
}

export async function showCurrentState(call: Call): Promise<Answer> {
  const { context, caller } = call;
  const workspace = await findRouteWorkspace(call);
  const { name, stateVersion } = workspace;
  // A plan that has found no state goes stale too, when there is one.
  if (caller.kind === "job") await recordRemoteStateRead(context.db, caller.jobId, name, stateVersion);
  const state = await selectState(context.db, name, stateVersion);
  if (!state) throw refusal("not_found", `workspace ${name} has no state`);
  return toAnswer(toStateResource(call, workspace, state));
}

export async function showState(call: Call): Promise<Answer> {
  const id = call.params["*"] ?? "";
  const [, serial, name] = ID.exec(id) ?? [];
  const workspace = name && (await findByName(call, name));
  const state = workspace && (await selectStateBySerial(call.context.db, workspace.name, Number(serial)));
  if (!state) throw refusal("not_found", `there is no state version ${quoted(id)}`);
  return toAnswer(toStateResource(call, workspace, state));
}

export async function listStates(call: Call): Promise<Answer> {
  const [organization, name] = ["organization", "workspace"].map((what) => call.query.get(`filter[${what}][name]`));
  if (!organization || !name)
    throw refusal("invalid", "the list needs filter[organization][name] and filter[workspace][name]");
  const workspace = await findInOrganization(call, organization, name);
  const page = readPage(call);
  const { rows, count } = await selectStateHistory(call.context.db, name, page.offset, page.size);
  const data = rows.map((state) => toStateResource(call, workspace, state));
  return toPageAnswer(page, data, count);
}

export async function downloadState(call: Call): Promise<Answer> {
  const { context, caller, params } = call;
  const { name } = await findRouteWorkspace(call);
  const version = /^\d{1,9}$/.test(params.version ?? "") ? Number(params.version) : 0;
  // Only the current state is shared with a job.
  const file = caller.kind === "job" ? await pullState(context, caller, name) : await openState(call, name, version);
  if (!file) throw refusal("not_found", `the state of workspace ${name} has no such version`);
  return { file: { ...file, type: JSON_TYPE } };
}

export async function downloadStandIn(): Promise<Answer> {
  const content = Buffer.from(JSON.stringify(STAND_IN));
  return { file: { type: JSON_TYPE, size: content.length, content: [content] } };
}

function toStateResource(call: Call, workspace: WorkspaceRow, state: StateRow): Resource {
  const { caller, program, serverUrl } = call;
  const { name, settings } = workspace;
  // Where the engine plans locally, it must not take the stand-in for the state.
  const getsStandIn = !mayReadState(caller, workspace) && program && !readSettingsOutline(settings).stateOnly;
  const path = getsStandIn ? "stand-in-state" : `workspaces/${toWorkspaceId(name)}/states/${state.version}`;
  return {
    type: "state-versions",
    id: toStateId(name, state.serial),
    attributes: {
      status: "finalized",
      serial: state.serial,
      lineage: state.lineage,
      size: state.size,
      "created-at": state.createdAt,
      "resources-processed": true,
      "hosted-state-download-url": `${serverUrl}${API_PATH}/${path}`,
    },
  };
}

async function openState({ context }: Call, workspace: string, version: number) {
  const state = await selectState(context.db, workspace, version);
  // A replica that lacks the key must say so before the answer's headers are sent.
  if (state) await loadCipher(context, context.db);
  return state && { size: state.size, content: readSealedFile(context, state.fileId, 0) };
}
