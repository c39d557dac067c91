import type { Kind } from "./kind.js";

export const command: Kind = {
  prepare: async ({ spec, item }) =>
    spec.kind.case === "command" ? [spec.kind.value.argv.map((word) => (word === "{}" ? (item ?? word) : word))] : [],
};
