import type { Kind } from "./kind.js";

export const command: Kind = {
  prepare: async ({ spec }) => (spec.kind.case === "command" ? [spec.kind.value.argv] : []),
};
