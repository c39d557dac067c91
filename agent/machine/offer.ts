import { availableParallelism, cpus, totalmem } from "node:os";
import type { Labels, Resources } from "../../model/fit.js";
import { containerLimits } from "./cgroups.js";

/** What the agent tells the server that it is and has. */
export interface Offer {
  labels: Labels;
  resources: Resources;
}

/** What the owner has given outranks what is detected. */
export function offerOf(name: string, given: Offer): Offer {
  const limits = containerLimits();
  // Whether availableParallelism counts a quota, and how it rounds one, depends on the version of Node.
  const cores = Math.min(cpus().length || availableParallelism(), limits.cpu);
  return {
    labels: { os: process.platform, arch: process.arch, name, ...given.labels },
    resources: { cpu: Number(cores.toFixed(3)), memory: Math.min(totalmem(), limits.memory), ...given.resources },
  };
}
