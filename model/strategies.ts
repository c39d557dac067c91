import { Strategy } from "../proto/gen/muster/v1/job_pb.js";

export type StrategyName = Lowercase<Exclude<keyof typeof Strategy, "UNSPECIFIED">>;

/** These choose an agent whenever a job is placed, and one of them is a pool's default. */
export const CHOOSING = ["spread", "balance", "pack"] as const;
/** These turn into members for given agents, once, at submission. */
export const EXPANDING = ["each", "fill"] as const;
export type Choosing = (typeof CHOOSING)[number];
export type Expanding = (typeof EXPANDING)[number];

export function strategyOf(name: StrategyName): Strategy {
  return Strategy[name.toUpperCase() as Uppercase<StrategyName>];
}

export function strategyName(strategy: Strategy): StrategyName | undefined {
  return strategy === Strategy.UNSPECIFIED ? undefined : (Strategy[strategy].toLowerCase() as StrategyName);
}

export function isExpanding(name: StrategyName | undefined): name is Expanding {
  return name === "each" || name === "fill";
}
