import type { JobSpec } from "../proto/gen/muster/v1/job_pb.js";

/**
 * What an agent can do that not every agent can, because its owner chooses or because it is older. An agent ignores
 * fields that it does not know, so whatever is added to `JobSpec` needs a feature here.
 */
export type Feature = "containers" | "exec" | "forward";

/** Words to follow "no agent in pool P". */
export const LACK_OF: Partial<Record<Feature, string>> = {
  containers: "runs containers; start one with --container-engine podman, or docker",
};

export function featuresFor({ image }: JobSpec): Feature[] {
  return image ? ["containers"] : [];
}
