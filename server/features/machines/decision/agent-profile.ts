import { MOUNT_FEATURE_PREFIX, parseMountOffers } from "../../../../model/mounts.js";
import { listValues } from "../../../../model/requirements.js";
import { getAmount, type Labels, type Resources } from "../../../../model/resources.js";
import { BUILT_IN_FEATURES, type Feature } from "../../../../model/spec/features.js";
import type { MachineSpec } from "../../../../proto/gen/muster/v1/machine_service_pb.js";
import type { PlacementRequest, SchedulerAgent } from "../../../core/state/placement.js";
import { getMachineSize } from "../providers/registry.js";

export type AgentCapabilities = Pick<SchedulerAgent, "labels" | "resources" | "features">;

/**
 * What the agent on a new machine is expected to offer. Scaling uses it to tell which waiting jobs a machine would run.
 */
export interface AgentProfile extends AgentCapabilities {
  pool: string;
  concurrency: number;
  /** If the pool names no zones, this holds one empty string. */
  zones: string[];
  /**
   * The labels and resources that an agent detects by itself, and that no agent from this template has reported yet.
   */
  unknown: string[];
}

const DETECTED_LABELS = ["os", "arch"];
const DETECTED_RESOURCES = ["cpu", "memory"];

/** `learned` is what an earlier agent from the same template reported when it registered. */
export function buildAgentProfile(pool: string, spec: MachineSpec, learned: AgentCapabilities | null): AgentProfile {
  const pick = <Value>(values: Record<string, Value> = {}, names: string[]) =>
    Object.fromEntries(Object.entries(values).filter(([name]) => names.includes(name)));
  const labels = { ...pick(learned?.labels, DETECTED_LABELS), ...spec.agent?.labels };
  const resources = { ...pick(learned?.resources, DETECTED_RESOURCES), ...getAgentResources(spec) };
  const unknown = [
    ...DETECTED_LABELS.filter((name) => !(name in labels)),
    ...DETECTED_RESOURCES.filter((name) => !(name in resources)),
  ];
  return {
    pool,
    labels,
    resources,
    concurrency: spec.agent?.concurrency ?? 1,
    features: learned?.features ?? predictFeatures(spec),
    zones: spec.zones.length > 0 ? spec.zones : [""],
    unknown: learned ? [] : unknown,
  };
}

/** Whether agents can isolate jobs is known only once one has registered. Until then, they are assumed to. */
function predictFeatures({ agent }: MachineSpec): Feature[] {
  const features: Feature[] = [...BUILT_IN_FEATURES, agent?.noIsolation ? "no-isolation" : "isolation"];
  if (agent?.containerEngine) features.push("containers");
  for (const name of parseMountOffers(agent?.mount ?? []).keys()) features.push(`${MOUNT_FEATURE_PREFIX}${name}`);
  if (!agent?.sandbox && !agent?.jobUser) features.push("host-access");
  return features;
}

/** The agent is configured with these resources, so that it offers exactly what the machine was made for. */
export function getAgentResources(spec: MachineSpec): Resources {
  return { ...getMachineSize(spec), ...spec.agent?.resources };
}

export function addZoneLabel(zone: string, labels: Labels = {}): Labels {
  return zone ? { zone, ...labels } : labels;
}

/** Builds the idle agent that a new machine in that zone would have, as the scheduler would see it. */
export function buildIdleAgent(
  { pool, concurrency, labels, resources, features }: AgentProfile,
  zone: string,
  id = "",
): SchedulerAgent {
  return {
    id,
    name: id,
    pool,
    concurrency,
    resources,
    features,
    labels: addZoneLabel(zone, labels),
    strategy: "balance",
    isBuiltIn: false,
    prefetch: 0,
    lowestPriority: null,
    jobs: [],
  };
}

/** Like `buildIdleAgent`, but assumes that every unknown label and resource turns out as the job wants it. */
export function buildOptimisticAgent(
  profile: AgentProfile,
  zone: string,
  { demand }: PlacementRequest,
): SchedulerAgent {
  const labels = { ...profile.labels };
  const resources = { ...profile.resources };
  for (const name of profile.unknown) {
    if (DETECTED_RESOURCES.includes(name))
      resources[name] = getAmount(demand.resources ?? {}, name) * profile.concurrency;
    else if (demand.require?.[name]) labels[name] = listValues(demand.require[name])[0] ?? "";
  }
  return buildIdleAgent({ ...profile, labels, resources }, zone);
}
