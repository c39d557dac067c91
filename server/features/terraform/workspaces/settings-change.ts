import { isDeepStrictEqual } from "node:util";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";

/**
 * Describes a change of settings for the audit trail. It names flags and keys, and never values, which may be
 * confidential.
 */
export function describeSettingsChange(before: WorkspaceSettings, after: WorkspaceSettings): string {
  const [old, current] = [flatten(before), flatten(after)];
  const set = [...current.keys()].filter((key) => !isDeepStrictEqual(old.get(key), current.get(key)));
  const unset = [...old.keys()].filter((key) => !current.has(key));
  const parts = Object.entries({ set, unset }).filter(([, keys]) => keys.length > 0);
  return parts.map(([verb, keys]) => `${verb} ${keys.join(", ")}`).join("; ") || "changed nothing";
}

function flatten(settings: WorkspaceSettings): Map<string, unknown> {
  const { engine } = settings;
  const single = {
    pool: settings.pool,
    engine: engine?.engine,
    "engine-version": engine?.version,
    "tf-workspace": engine?.tfWorkspace,
    "require-approval": settings.requireApproval,
    "state-only": settings.stateOnly,
    "working-directory": settings.workingDirectory,
    repo: settings.repo?.name,
    branch: settings.repo?.branch,
    drift: settings.drift,
    "auto-apply": settings.autoApply,
  };
  const keyed: Record<string, Record<string, unknown> | undefined> = {
    var: Object.fromEntries(
      Object.entries(engine?.variables ?? {}).map(([name, text]) => [
        name,
        [text, engine?.hclVariables.includes(name)],
      ]),
    ),
    tag: Object.fromEntries(settings.tags.map((tag) => [tag, true])),
    after: Object.fromEntries(settings.after.map((name) => [name, true])),
    watch: Object.fromEntries((settings.repo?.watch ?? []).map((glob) => [glob, true])),
    env: settings.env,
    secret: Object.fromEntries(settings.secrets.map(({ variable, name, asFile }) => [variable, [name, asFile]])),
    identity: settings.identities,
    "backend-config": engine?.backendConfig,
    "share-state-with": Object.fromEntries(settings.shareStateWith.map((name) => [name, true])),
  };
  const flat = new Map<string, unknown>(Object.entries(single).filter(([, value]) => value));
  for (const [flag, values = {}] of Object.entries(keyed))
    for (const [key, value] of Object.entries(values)) flat.set(`${flag} ${key}`, value);
  return flat;
}
