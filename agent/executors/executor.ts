import type { Step } from "../supervisor/protocol.js";

/** Decides how a step is isolated, by turning it into the process that the supervisor is to start. */
export interface Executor {
  name: string;
  wrap(step: Step): Step;
}
