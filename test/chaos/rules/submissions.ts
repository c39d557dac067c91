import type { Rule } from "./rule.js";

export const SUBMISSION_RULES: Rule[] = [
  {
    promise: 1,
    name: "accepted is kept",
    *breaches({ id, record }) {
      if (id && !record) yield `${id} was acknowledged, and the server does not have it`;
    },
  },
  {
    promise: 3,
    name: "clients ride out faults",
    breaches: ({ clientErrors }) => clientErrors,
  },
  {
    promise: 7,
    name: "waiting has a reason",
    breaches: ({ sightings }) =>
      sightings
        .filter(({ state, reason }) => (state === "queued" || state === "blocked") && !reason.trim())
        .map(({ state }) => `it was ${state} with no reason`),
  },
];
