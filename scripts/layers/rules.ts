// What may import what. docs/architecture.md explains the layers, and `npm run lint` checks them.

export interface Rules {
  /** What each folder may import from outside itself. The longest path that holds a file is the one that applies. */
  imports: Record<string, string[]>;
  /** Top layer first. A file may import its own folder and the layers after it, but not a folder beside its own. */
  layers: string[][];
  /** The folder whose subfolders are features, and the other features that each may import. */
  features: { folder: string; imports: Record<string, string[]> };
}

const NODE = "node:";

export const RULES: Rules = {
  imports: {
    // The model does no I/O, and runs in browsers too.
    model: ["proto"],
    client: [NODE, "proto", "model"],
    server: [NODE, "proto", "model"],
    agent: [NODE, "proto", "model", "client"],
    // The supervisor outlives upgrades of the agent and uses no network, so it knows nothing of the API.
    "agent/supervisor": [NODE, "model", "agent/system"],
    cli: [NODE, "proto", "model", "client", "server", "agent"],
    web: ["proto", "model", "client/browser.ts"],
  },
  layers: [
    ["server/main"],
    ["server/transport"],
    ["server/operations"],
    ["server/features"],
    ["server/core/submit", "server/core/dispatch"],
    ["server/core/queries"],
    ["server/core/scheduler"],
    ["server/core/state"],
    ["server/base"],
    ["server/platform"],
  ],
  features: {
    folder: "server/features",
    imports: {
      // A pool is shown and deleted with its machines and schedules, and rotating the key retires the signing key.
      admin: ["machines", "schedules", "identity"],
      // The API of a `cloud` block translates onto workspaces and plans.
      cloud: ["terraform", "policies", "run-triggers"],
      // A plan's identity token names its workspace.
      identity: ["terraform"],
      // Policies read plans. Plans learn their verdicts through SQL functions.
      policies: ["terraform"],
      // These extend workspaces. A drift setting is a schedule, and a trigger's owner is chosen as a schedule's is.
      "variable-sets": ["terraform"],
      "run-triggers": ["terraform", "schedules"],
      drift: ["terraform", "schedules"],
      // Disabling someone stops what they leave behind, and a workspace is reached by tokens and trust rules too.
      people: ["admin", "federation", "schedules", "terraform", "webhooks"],
      // The server reaches a connected repository with the same care as any that a job names.
      repos: ["git"],
      // A trigger is one of the consumers of a repository's commits.
      triggers: ["repos"],
      // A commit's plans are a workspace's own, keep the order of --after, and report what policies have found.
      "repo-plans": ["repos", "terraform", "policies", "run-triggers"],
      // Deleting a trust rule stops its schedules and webhooks.
      federation: ["schedules", "webhooks"],
    },
  },
};
