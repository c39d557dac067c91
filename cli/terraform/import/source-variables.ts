import { listRelated, type Resource, type SourceClient } from "./source-client.js";

export interface SourceVariable {
  key: string;
  category: "terraform" | "env";
  /** Undefined if the variable is sensitive, since the API never gives those values back. */
  value: string | undefined;
  isHcl: boolean;
  /** The variable set that it comes from, if any. */
  set?: { id: string; name: string; hasPriority: boolean };
}

export interface SourceSet {
  id: string;
  name: string;
  variables: SourceVariable[];
}

interface VariableAttributes {
  key: string;
  value: string;
  category: string;
  hcl: boolean;
  sensitive: boolean;
}

type VariableSet = Resource<{ name: string; global: boolean; priority: boolean }>;

export const VARIABLE_PREFIX = "TF_VAR_";

/** Reads the variables that a workspace's runs get. A variable set is read only once, however many workspaces have it. */
export class VariableReader {
  readonly #sets = new Map<string, SourceVariable[]>();

  constructor(private readonly source: SourceClient) {}

  /**
   * `plainSets` are those that work in Muster as they do there: they have no priority over the workspace, and share no
   * variable with another of its sets.
   */
  async read(
    workspaceId: string,
  ): Promise<{ variables: SourceVariable[]; plainSets: SourceSet[]; areSetsKnown: boolean }> {
    const path = `workspaces/${encodeURIComponent(workspaceId)}`;
    const own = toVariables(await this.source.list(`${path}/vars`));
    const sets: VariableSet[] | undefined = await this.source.listIfOffered(`${path}/varsets`);
    const [above, below]: [SourceVariable[], SourceVariable[]] = [[], []];
    for (const set of sortByPrecedence(sets ?? [], workspaceId))
      (set.attributes.priority ? above : below).push(...(await this.#readSet(set)));
    const plainSets = (sets ?? [])
      .filter(({ id, attributes }) => !attributes.priority && !overlapsOthers(id, [...above, ...below]))
      .map(({ id, attributes }) => ({
        id,
        name: attributes.name ?? id,
        variables: dropOverridden(this.#sets.get(id) ?? []),
      }));
    return { variables: dropOverridden([...above, ...own, ...below]), plainSets, areSetsKnown: sets !== undefined };
  }

  async #readSet({ id, attributes }: VariableSet): Promise<SourceVariable[]> {
    const set = { id, name: attributes.name ?? id, hasPriority: attributes.priority === true };
    const variables =
      this.#sets.get(id) ??
      toVariables(await this.source.list(`varsets/${encodeURIComponent(id)}/relationships/vars`), set);
    this.#sets.set(id, variables);
    return variables;
  }
}

/** The name under which a variable would be in a run's environment. Two variables with the same one conflict. */
export function toEnvironmentName({ category, key }: Pick<SourceVariable, "category" | "key">): string {
  return category === "env" ? key : VARIABLE_PREFIX + key;
}

function overlapsOthers(setId: string, all: SourceVariable[]): boolean {
  const names = new Set(all.filter(({ set }) => set?.id === setId).map(toEnvironmentName));
  return all.some((variable) => variable.set?.id !== setId && names.has(toEnvironmentName(variable)));
}

function toVariables(resources: Resource<VariableAttributes>[], set?: SourceVariable["set"]): SourceVariable[] {
  return resources.flatMap(({ attributes: { key, value, category, hcl, sensitive } }) => {
    if (!key || (category !== "terraform" && category !== "env")) return [];
    const isHcl = category === "terraform" && hcl === true;
    return { key, category, value: sensitive ? undefined : (value ?? ""), isHcl, set };
  });
}

/**
 * Puts the set that wins first. A set for the workspace outranks one for its project, and that a global one; then a
 * project's set outranks the organization's. Among sets with priority both orders are reversed. The name breaks a tie.
 */
function sortByPrecedence(sets: VariableSet[], workspaceId: string): VariableSet[] {
  const rank = (set: VariableSet) => {
    const scope = set.attributes.global ? 2 : listRelated(set, "workspaces").includes(workspaceId) ? 0 : 1;
    const isOfProject = [set.relationships?.parent?.data].flat()[0]?.type === "projects";
    const breadth = 2 * scope + (isOfProject ? 0 : 1);
    return set.attributes.priority ? -breadth : breadth;
  };
  // Names are ordered by their code points, as their UTF-8 bytes are.
  const toBytes = ({ attributes }: VariableSet) => Buffer.from(attributes.name ?? "");
  return [...sets].sort((a, b) => rank(a) - rank(b) || Buffer.compare(toBytes(a), toBytes(b)));
}

/** Keeps the first variable of each name. A Terraform variable outranks a TF_VAR_ one, wherever that is set. */
function dropOverridden(ranked: SourceVariable[]): SourceVariable[] {
  const winners = new Map<string, SourceVariable>();
  for (const category of ["terraform", "env"]) {
    for (const variable of ranked.filter((candidate) => candidate.category === category)) {
      const name = toEnvironmentName(variable);
      if (!winners.has(name)) winners.set(name, variable);
    }
  }
  return [...winners.values()];
}
