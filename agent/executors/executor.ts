import type { Step } from "../supervisor/protocol.js";

/** Decides how a step is isolated, by turning it into the process that the supervisor is to start. */
export interface Executor {
  name: string;
  /** Its jobs have fewer rights than the agent. */
  isolates: boolean;
  wrap(step: Step): Step;
}
