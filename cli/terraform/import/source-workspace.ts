import { listRelated, type Resource, type SourceClient } from "./source-client.js";
import type { SourceSet, SourceVariable, VariableReader } from "./source-variables.js";

export type SourceWorkspace = Resource<{
  name: string;
  description: string;
  "terraform-version": string;
  /** Only another Muster has this. */
  "muster-engine": string;
  "execution-mode": string;
  "working-directory": string;
  "tag-names": string[];
  locked: boolean;
  "auto-apply": boolean;
  "allow-destroy-plan": boolean;
  "assessments-enabled": boolean;
  "auto-destroy-at": string;
  "auto-destroy-activity-duration": string;
  "global-remote-state": boolean;
  "project-remote-state": boolean;
  "vcs-repo": { identifier?: string };
  "resource-count": number;
  permissions: Partial<Record<string, boolean>>;
}>;

/** What the source keeps about a workspace, besides its own attributes and its state. */
export interface SourceDetails {
  variables: SourceVariable[];
  plainSets: SourceSet[];
  /** Each is `key` or `key=value`. */
  tags: string[];
  /** The workspaces that may read its state. */
  readers: string[];
  /** What it has there that Muster has no setting for, with what to use instead. */
  omissions: string[];
}

export function getName({ id, attributes }: Resource<{ name: string }>): string {
  return attributes.name ?? id;
}

/** `all` are the organization's workspaces. */
export async function readDetails(
  source: SourceClient,
  variableReader: VariableReader,
  workspace: SourceWorkspace,
  all: SourceWorkspace[],
): Promise<SourceDetails> {
  const { id, attributes } = workspace;
  if (attributes.permissions?.["can-read-variable"] === false)
    throw new Error(`${source.host} does not show its variables to this token; use one that may read them`);
  const listOptional = <Attributes>(path: string) =>
    source.listIfOffered<Attributes>(`workspaces/${encodeURIComponent(id)}/${path}`);
  const { variables, plainSets, areSetsKnown } = await variableReader.read(id);
  // The effective tags include those that the workspace inherits from its project.
  const bindings =
    (await listOptional<{ key: string; value: string }>("effective-tag-bindings")) ??
    (await listOptional<{ key: string; value: string }>("tag-bindings"));
  const pairs = (bindings ?? []).map(({ attributes: { key, value } }) => [key, value].filter(Boolean).join("="));
  const plain = (attributes["tag-names"] ?? []).filter((name) => !pairs.some((pair) => pair.startsWith(`${name}=`)));
  const readers = attributes["global-remote-state"]
    ? all
    : await listOptional<{ name: string }>("relationships/remote-state-consumers");
  const triggers = await listOptional("run-triggers?filter[run-trigger][type]=inbound");
  const notifications = await listOptional("notification-configurations");
  const omissions = [
    ...listOmittedAttributes(workspace),
    !areSetsKnown && !("muster-engine" in attributes) && "any variable sets, which this token could not list",
    triggers?.length && "its run triggers; see --after",
    notifications?.length && "its notifications; see: muster webhook create",
  ];
  return {
    variables,
    plainSets,
    tags: [...new Set([...plain, ...pairs])].sort(),
    readers: (readers ?? []).map(getName).filter((name) => name !== getName(workspace)),
    omissions: omissions.filter((omission) => typeof omission === "string"),
  };
}

function listOmittedAttributes(workspace: SourceWorkspace) {
  const { attributes } = workspace;
  const repository = attributes["vcs-repo"];
  return [
    repository && `its link to repository ${repository.identifier}; run terraform from your CI`,
    attributes["auto-apply"] && "auto-apply; use -auto-approve, or see --auto-apply",
    attributes["execution-mode"] === "agent" && "its agent pool; it runs on the agents of its Muster pool",
    attributes["allow-destroy-plan"] === false && "its ban on destroy plans; see --require-approval",
    attributes["assessments-enabled"] && "health assessments; see --drift",
    (attributes["auto-destroy-at"] || attributes["auto-destroy-activity-duration"]) && "its automatic destruction",
    attributes["project-remote-state"] && "the sharing of its state with its whole project; see --share-state-with",
    listRelated(workspace, "ssh-key").length > 0 && "its SSH key for modules; give the agents one, or use a secret",
    attributes.description && "its description",
  ];
}
