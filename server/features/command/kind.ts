import { refusal } from "../../../model/refusal.js";
import type { JobKind } from "../../core/state/kinds.js";

/** A command runs as it was requested, and has no state on the server besides its job. */
export const commandKind: JobKind = {
  role: "operator",
  action: "running a command",
  sealed: false,
  claimable: true,
  async admit(_context, _tx, user, { spec, isTemplate, retriedId }) {
    // An identity's subject and a cache's key both trust it.
    if (spec.revision && !retriedId && user.token.origin !== "repo")
      throw refusal("invalid", "only a repository's trigger gives a job a revision; leave it out", "revision");
    if (spec.git?.commit === "" && !isTemplate) throw new Error("the job's commit was not pinned before its admission");
    return { spec };
  },
  toRequest: (spec) => spec,
  beforeStart: async () => undefined,
  beforeRepeatedStart: async () => undefined,
  listMasked: async () => [],
  undoStart: async () => false,
  mayCancel: async () => false,
  onEnded() {},
  onLateReport() {},
  listUses: async () => [],
  readSealedFacts: async () => ({}),
};
