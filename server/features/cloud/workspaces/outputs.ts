// An output whose value the caller may not read is left out, since the engines would take a missing value for null.
import { randomUUID } from "node:crypto";
import { replaceLongNumbers } from "../../../../model/long-numbers.js";
import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import { mayReadState, type Output, readOutputs } from "../../terraform/state/outputs.js";
import type { WorkspaceRow } from "../../terraform/store/workspace-store.js";
import type { Answer, Call } from "../protocol/call.js";
import { linkTo, type Resource, toAnswer, toListAnswer } from "../protocol/documents.js";
import { findByName, findRouteWorkspace } from "./resource.js";

const ID = /^wsout-([^~]+)~(.+)$/s;
const TYPE = "state-version-outputs";
const INCLUDED_TYPE = "workspace-outputs";

export async function listOutputs(call: Call): Promise<Answer> {
  const { caller, program } = call;
  const workspace = await findRouteWorkspace(call);
  // Given no type, an engine reads all the values from the state, which rounds none and works if it is encrypted too.
  if (program && workspace.stateVersion > 0 && mayReadState(caller, workspace))
    return toListAnswer(call, [{ type: TYPE, id: "wsout-in-state", attributes: { name: "(in the state)" } }]);
  const outputs = await listReadable(call, workspace);
  // Through this list an engine would round a long number, and print the wrong value.
  const shown = program
    ? outputs.filter(({ valueJson }) => replaceLongNumbers(valueJson, () => "") === valueJson)
    : outputs;
  return withVerbatimJson((verbatim) =>
    toListAnswer(
      call,
      shown.map((output) => toResource(TYPE, workspace, output, verbatim, "in a list")),
    ),
  );
}

export async function showOutput(call: Call): Promise<Answer> {
  const id = call.params["*"] ?? "";
  const [, workspaceName, name] = ID.exec(id) ?? [];
  const workspace = workspaceName ? await findByName(call, workspaceName) : undefined;
  const output = workspace && (await listReadable(call, workspace)).find((each) => each.name === name);
  if (!output) throw refusal("not_found", `there is no output ${quoted(id)} that this token may read`);
  return withVerbatimJson((verbatim) => toAnswer(toResource(TYPE, workspace, output, verbatim, "alone")));
}

/** Answers with a workspace and its outputs, which is how `tfe_outputs` asks for them. */
export async function includeOutputs(call: Call, workspace: WorkspaceRow, resource: Resource): Promise<Answer> {
  const outputs = await listReadable(call, workspace);
  return withVerbatimJson((verbatim) => {
    const included = outputs.map((output) => toResource(INCLUDED_TYPE, workspace, output, verbatim, "in a list"));
    const links = { data: included.map(({ type, id }) => linkTo(type, id).data) };
    return {
      document: { data: { ...resource, relationships: { ...resource.relationships, outputs: links } }, included },
    };
  });
}

async function listReadable({ context, caller }: Call, workspace: WorkspaceRow): Promise<Output[]> {
  return (await readOutputs(context, caller, workspace)).filter(({ valueJson }) => valueJson !== "");
}

/** Clients expect a list to have null for a sensitive value, and ask for each such output by its ID. */
function toResource(
  type: string,
  workspace: WorkspaceRow,
  { name, sensitive, typeJson, valueJson }: Output,
  verbatim: (json: string) => string,
  how: "alone" | "in a list",
): Resource {
  const value = sensitive && how === "in a list" ? null : verbatim(valueJson);
  const kind = describeKind(valueJson);
  const types = type === TYPE ? { type: kind, "detailed-type": verbatim(typeJson) } : { "output-type": kind };
  return { type, id: `wsout-${workspace.name}~${name}`, attributes: { name, sensitive, value, ...types } };
}

function describeKind(json: string): string {
  return (
    { '"': "string", "[": "array", "{": "object", t: "boolean", f: "boolean", n: "null" }[json.charAt(0)] ?? "number"
  );
}

/** Lets a document have JSON texts in it as they are, by way of placeholders. */
function withVerbatimJson(build: (verbatim: (json: string) => string) => Answer): Answer {
  const mark = randomUUID();
  const texts: string[] = [];
  const { document } = build((json) => `${mark}:${texts.push(json) - 1}`);
  const text = JSON.stringify(document).replace(new RegExp(`"${mark}:(\\d+)"`, "g"), (_, index) => texts[index] ?? "");
  const content = Buffer.from(text);
  return { file: { type: "application/vnd.api+json", size: content.length, content: [content] } };
}
