import { clone, create, equals } from "@bufbuild/protobuf";
import { refusal } from "../../../../model/refusal.js";
import { EngineSettingsSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import {
  CreateWorkspaceRequestSchema,
  DeleteWorkspaceRequestSchema,
  UpdateWorkspaceRequestSchema,
  type WorkspaceSettings,
  WorkspaceSettingsSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { requireExistingPools, requirePartOfPool } from "../../../base/pools/access.js";
import { readSettingsOutline } from "../../terraform/sealed/messages.js";
import { selectAccessibleWorkspaces } from "../../terraform/store/workspace-store.js";
import { deleteWorkspace } from "../../terraform/workspaces/deleted-workspaces.js";
import { createWorkspace, getWorkspace, updateWorkspace } from "../../terraform/workspaces/workspaces.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { NO_CONTENT, readPage, toAnswer, toListAnswer, toPageAnswer } from "../protocol/documents.js";
import { type Fields, readDocument } from "../protocol/requests.js";
import { includeOutputs } from "./outputs.js";
import { findByName, findRouteWorkspace, toWorkspaceResource } from "./resource.js";
import { matchesTagSearch, readTags, toTagBindings } from "./tags.js";

const SETTINGS = ["name", "terraform-version", "execution-mode", "working-directory"];

export async function readEntitlements(call: Call): Promise<Answer> {
  // A job is told nothing about pools, and is refused at the workspace if that is not shared with it.
  const id = call.caller.kind === "user" ? await requireOrganization(call) : (call.params.organization ?? "");
  return toAnswer({ type: "entitlement-sets", id, attributes: { operations: true, "state-storage": true } });
}

/** Muster has no projects. Whichever one a `cloud` block names is said to exist, so that the block works unchanged. */
export async function listProjects(call: Call): Promise<Answer> {
  await requireOrganization(call);
  const names = call.query.get("filter[names]");
  return toListAnswer(call, names ? [{ type: "projects", id: "prj-all", attributes: { name: names } }] : []);
}

export async function listWorkspaces(call: Call): Promise<Answer> {
  const { context, query } = call;
  const page = readPage(call);
  const organization = await requireOrganization(call);
  const rows = (await selectAccessibleWorkspaces(context.db, getUser(call))).filter(
    ({ name, pool, settings }) =>
      pool === organization &&
      name.includes(query.get("search[name]") ?? "") &&
      matchesTagSearch(readSettingsOutline(settings).tags, query),
  );
  const data = rows.slice(page.offset, page.offset + page.size).map((row) => toWorkspaceResource(call, row));
  return toPageAnswer(page, data, rows.length);
}

export async function showWorkspace(call: Call): Promise<Answer> {
  const workspace = await findRouteWorkspace(call);
  const resource = toWorkspaceResource(call, workspace);
  const withOutputs = call.query.get("include")?.split(",").includes("outputs");
  return withOutputs ? includeOutputs(call, workspace, resource) : toAnswer(resource);
}

export async function addWorkspace(call: Call): Promise<Answer> {
  const data = (await readDocument(call)).at("data");
  const name = data.at("attributes").text("name") ?? "";
  const settings = create(WorkspaceSettingsSchema, { pool: call.params.organization });
  applySettings(call, data, settings);
  const request = await call.validate(CreateWorkspaceRequestSchema, { name, settings });
  await createWorkspace(call.context, getUser(call), request);
  return toAnswer(toWorkspaceResource(call, await findByName(call, name)), 201);
}

export async function setWorkspace(call: Call): Promise<Answer> {
  const data = (await readDocument(call)).at("data");
  await changeSettings(call, (settings, name) => {
    if ((data.at("attributes").text("name") ?? name) !== name)
      throw refusal("invalid", "a workspace cannot be renamed");
    applySettings(call, data, settings);
  });
  return showWorkspace(call);
}

export async function removeWorkspace(call: Call, force: boolean): Promise<Answer> {
  const { name } = await findRouteWorkspace(call);
  await deleteWorkspace(call.context, getUser(call), create(DeleteWorkspaceRequestSchema, { name, force }));
  return NO_CONTENT;
}

export async function listTags(call: Call): Promise<Answer> {
  const { settings } = await findRouteWorkspace(call);
  return toListAnswer(call, toTagBindings(readSettingsOutline(settings).tags));
}

export async function addTags(call: Call): Promise<Answer> {
  const added = readTags(await readDocument(call));
  await changeSettings(call, (settings) => mergeTags(settings, added));
  return listTags(call);
}

/** Lists the workspaces that may read this one's state. */
export async function listStateReaders(call: Call): Promise<Answer> {
  const { shareStateWith } = readSettingsOutline((await findRouteWorkspace(call)).settings);
  const rows = await selectAccessibleWorkspaces(call.context.db, getUser(call));
  const readers = rows.filter(({ name }) => shareStateWith.includes(name));
  return toListAnswer(
    call,
    readers.map((row) => toWorkspaceResource(call, row)),
  );
}

async function requireOrganization(call: Call): Promise<string> {
  const { organization = "" } = call.params;
  await requirePartOfPool(call.context.db, getUser(call), organization);
  await requireExistingPools(call.context.db, [organization]);
  return organization;
}

async function changeSettings(call: Call, change: (settings: WorkspaceSettings, name: string) => void): Promise<void> {
  const { context } = call;
  const { name } = await findRouteWorkspace(call);
  const { revision, settings: before = create(WorkspaceSettingsSchema) } = await getWorkspace(
    context,
    getUser(call),
    name,
  );
  const settings = clone(WorkspaceSettingsSchema, before);
  change(settings, name);
  if (equals(WorkspaceSettingsSchema, before, settings)) return;
  const request = await call.validate(UpdateWorkspaceRequestSchema, { name, revision, settings });
  await updateWorkspace(context, getUser(call), request);
}

function applySettings({ program }: Call, data: Fields, settings: WorkspaceSettings): void {
  const attributes = data.at("attributes");
  attributes.refuseOthers("a workspace", SETTINGS);
  const mode = attributes.text("execution-mode");
  if (mode !== undefined && !["local", "remote", "agent"].includes(mode))
    throw refusal("invalid", "execution-mode must be local, remote or agent");
  if (mode) settings.stateOnly = mode === "local";
  settings.workingDirectory = attributes.text("working-directory") ?? settings.workingDirectory;
  const version = attributes.text("terraform-version");
  // An engine sends its own version for a workspace that it has created. Runs follow their caller's version anyway, and
  // to store this one would hold everyone to it.
  if (version !== undefined && !program) {
    settings.engine ??= create(EngineSettingsSchema);
    settings.engine.version = version === "latest" ? "" : version;
  }
  for (const name of ["tags", "tag-bindings"]) mergeTags(settings, readTags(data.at("relationships", name)));
}

/** A tag with a value replaces those with the same key. */
function mergeTags(settings: WorkspaceSettings, added: string[]): void {
  const keys = new Set(added.filter((tag) => tag.includes("=")).map((tag) => tag.split("=")[0]));
  const kept = settings.tags.filter((tag) => added.includes(tag) || !keys.has(tag.split("=")[0]));
  settings.tags = [...new Set([...kept, ...added])];
}
