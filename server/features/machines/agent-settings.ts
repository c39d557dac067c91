import { getErrorMessage } from "../../../model/errors.js";
import { parseMountOffers } from "../../../model/mounts.js";
import { isClearText } from "../../../model/network.js";
import { findLabelProblem, findResourceProblem } from "../../../model/resources.js";
import type { MachineAgent, MachineSpec } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { addZoneLabel, getAgentResources } from "./decision/agent-profile.js";
import type { MachineRef, SpecProblem } from "./providers/common/provider.js";

const MAX_ENTRIES = 50;
const CHOICES = {
  container_engine: ["containerEngine", ["docker", "podman"]],
  log_level: ["logLevel", ["debug", "info", "warn", "error"]],
  log_format: ["logFormat", ["text", "json"]],
} as const;

/** Builds the environment variables that give a machine's agent all its settings except its token. */
export function buildAgentEnvironment(
  spec: MachineSpec,
  { id, zone }: MachineRef,
  serverUrl = "",
): Record<string, string> {
  const { $typeName, $unknown, url, labels, resources, minFreeDiskBytes, cacheSizeBytes, ...flags } = spec.agent ?? {};
  const pairs = (values: object) => Object.entries(values).map((entry) => entry.join("="));
  const server = url || serverUrl;
  const settings = {
    ...flags,
    url: server,
    // The server's owner chose this URL, and a server listens without TLS only when told to, so the agent may accept
    // it.
    noTls: server !== "" && isClearText(server),
    name: id,
    label: pairs(addZoneLabel(zone, labels)),
    resource: pairs(getAgentResources(spec)),
    minFreeDisk: minFreeDiskBytes?.toString(),
    cacheSize: cacheSizeBytes?.toString(),
  };
  return Object.fromEntries(
    Object.entries(settings)
      .map(([name, value]) => [`MUSTER_${name.replace(/[A-Z]/g, "_$&").toUpperCase()}`, String(value || "")])
      .filter(([, text]) => text !== ""),
  );
}

/** Finds the first setting that would keep the agent from starting, or that it would misread from its environment. */
export function findAgentProblem(agent: MachineAgent): SpecProblem | undefined {
  const problems: SpecProblem[] = [];
  const check = (message: string | false | undefined, ...field: string[]) =>
    message && problems.push({ field: ["agent", ...field], message });
  const { concurrency = 1, labels, resources, passEnv, sandboxRead } = agent;

  check((concurrency < 1 || concurrency > 10_000) && "expected a whole number from 1 to 10000", "concurrency");
  check(agent.pauseAfterFailures > 1_000_000 && "expected up to 1000000", "pause_after_failures");
  for (const [field, values] of Object.entries({ labels, resources, pass_env: passEnv, sandbox_read: sandboxRead }))
    check(Object.keys(values).length > MAX_ENTRIES && `expected up to ${MAX_ENTRIES}`, field);
  for (const [name, value] of Object.entries(labels)) {
    check(findLabelProblem(name, value), "labels", name);
    check(/,.*=/.test(value) && "a value cannot have an = after a comma", "labels", name);
    check(value !== value.trim() && "a value cannot start or end with a space", "labels", name);
  }
  for (const [name, amount] of Object.entries(resources)) check(findResourceProblem(name, amount), "resources", name);
  for (const [field, items] of Object.entries({ pass_env: passEnv, sandbox_read: sandboxRead }))
    check(items.some((item) => !/^[^,]*[^,\s][^,]*$/.test(item)) && "expected a list of values with no commas", field);
  check(
    agent.noIsolation && (agent.sandbox || agent.jobUser !== "") && "it does not go with sandbox or job-user",
    "no_isolation",
  );
  check(agent.hide.some((path) => !/^\/[^,]*$/.test(path)) && "expected absolute paths with no commas", "hide");
  check(sandboxRead.length > 0 && !agent.sandbox && "it needs `sandbox: true`", "sandbox_read");
  check(findMountProblem(agent), "mount");
  for (const [field, url] of Object.entries({ url: agent.url, engine_mirror: agent.engineMirror }))
    check(url && !(/^https?:\/\//i.test(url) && URL.canParse(url)) && "expected an http:// or https:// URL", field);
  for (const [field, [key, choices]] of Object.entries(CHOICES))
    check(agent[key] && !choices.some((choice) => choice === agent[key]) && `expected ${choices.join(" or ")}`, field);
  return problems[0];
}

function findMountProblem({ mount, containerEngine }: MachineAgent): string | undefined {
  if (mount.length > 0 && !containerEngine) return "it needs a `container-engine`";
  if (mount.some((offer) => offer.includes(","))) return "expected a list of values with no commas";
  try {
    parseMountOffers(mount);
    return undefined;
  } catch (error) {
    return getErrorMessage(error);
  }
}
