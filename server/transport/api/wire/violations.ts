// Rewords a violated validation rule of `proto/` for users. The field's path goes in the refusal's detail, for
// programs.
import type { ConnectError } from "@connectrpc/connect";
import { refusal } from "../../../../model/refusal.js";
import { printable, quoted, truncate } from "../../../../model/text.js";
import { formatDuration } from "../../../../model/units.js";

/**
 * What users call a field, by its name or its whole path. Any other field is called by its name, with spaces for
 * underscores.
 */
const NOUNS: Record<string, string> = {
  argv: "command line",
  artifacts: "artifact list",
  audience: "identity's audience",
  backend_config: "backend configuration",
  cron: "cron expression",
  env: "environment",
  events: "list of events",
  expires_in: "time until it expires",
  identities: "list of identities",
  ids: "list of IDs",
  inputs: "input list",
  items: "item list",
  jobs: "list of jobs",
  kind: "command",
  labels: "list of labels",
  max_failures: "limit on failures",
  max_parallel: "limit on members that run at once",
  max_per_agent: "limit for each agent",
  max_per_user: "limit for each user",
  max_priority: "limit on priorities",
  needs: "list of needs",
  page_token: "position in the list",
  pools: "list of pools",
  ports: "list of ports",
  ready: "readiness probe",
  replace: "list of resources to replace",
  require: "list of required labels",
  resources: "list of resources",
  retries: "number of retries",
  scope: "token's role or agent pool",
  secrets: "list of secrets",
  share_state_with: "list of workspaces to share the state with",
  states: "list of states",
  "target.kind": "port or command to reach",
  targets: "list of targets",
  tf_workspace: "engine's workspace",
  timezone: "time zone",
  var_files: "list of variable files",
  variables: "list of variables",
  workdir: "working folder",
};

/** The validator's phrases, in the order in which they are replaced. */
const REWORDINGS: [RegExp, string | ((match: string, ...groups: string[]) => string)][] = [
  [/^(value is required|exactly one field is required in oneof)$/, "is missing"],
  [/^must (be|contain) at least 1 (characters|item\(s\))$/, "must not be empty"],
  [/^does not match regex pattern .*/, "is not valid; check it for a typing mistake"],
  [/^(value must be one of the defined enum values|must not be in list .*)$/, "is not one that this server knows"],
  [/^must be in list \[(?:, )?(.*)\]$/, "must be one of $1"],
  [/^map must be at most/, "must contain no more than"],
  [/^value /, ""],
  [/item\(s\)/, "entries"],
  [/greater than or equal to (\S+) and less than or equal to/, "from $1 to"],
  [/greater than or equal to/, "at least"],
  [/less than or equal to/, "at most"],
  [/\b([\d.]+)s\b/g, (_match, seconds) => formatDuration(Number(seconds) * 1000)],
];

/** `path` looks like `jobs[1].group.name`, and `problem` is the validator's message or the rest of a sentence. */
export function refuseField(path: string, problem: string): ConnectError {
  const predicate = REWORDINGS.reduce(
    (text, [phrase, words]) => (typeof words === "string" ? text.replace(phrase, words) : text.replace(phrase, words)),
    problem,
  );
  return refusal("invalid", `${describeField(path)} ${predicate}`, printable(truncate(path, 200)));
}

/** Turns a field's path into words, such as "the group's name of job 2". */
export function describeField(path: string): string {
  const [, jobIndex, rest = path] = /^jobs\[(\d+)\]\.(.*)$/s.exec(path) ?? [];
  // Only a map's key can hold a bracket or a dot, and no map holds messages, so the first such bracket is the last step.
  const [, fields = rest, key] = /^(.*?)\[(\d+|(?!\d+\]\.).*)\]$/s.exec(rest) ?? [];
  const [name = "request", parent] = fields.split(".").reverse();
  const owner = parent === "group" ? "group's " : parent?.startsWith("secrets[") ? "secret's " : "";
  const known = [fields, name].find((candidate) => Object.hasOwn(NOUNS, candidate));
  const noun = known ? NOUNS[known] : spellOut(name);
  const entry = key === undefined ? "" : `${describeEntry(key)} in `;
  return `${entry}the ${owner}${noun}${Number(jobIndex) > 0 ? ` of job ${Number(jobIndex) + 1}` : ""}`;
}

function describeEntry(key: string): string {
  return /^\d+$/.test(key) ? `entry ${Number(key) + 1}` : quoted(key.replace(/^"(.*)"$/s, "$1"));
}

function spellOut(name: string): string {
  return name.replaceAll("_", " ").replace(/\b(id|url)\b/, (word) => word.toUpperCase());
}
