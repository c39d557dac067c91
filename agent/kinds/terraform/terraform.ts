import { create } from "@bufbuild/protobuf";
import { JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import type { AgentKind } from "../common/kind.js";
import { getTerraformSpec, isApply } from "./common/job.js";

/** The implementation is loaded on demand, since many agents never run a plan. */
export const terraform: AgentKind = {
  hasPrivateFiles: true,

  async prepare(context) {
    const prepared = await (await import("./prepare.js")).prepare(context);
    return isApply(context.spec) ? (await import("./apply/guard.js")).guardApply(context, prepared) : prepared;
  },

  toCollect(spec) {
    const { workspace, planId, options } = getTerraformSpec(spec);
    const { ownBackend, targets, refreshOnly, skipRefresh, cloudHostname } = options;
    const value = { workspace, planId, options: { ownBackend, targets, refreshOnly, skipRefresh, cloudHostname } };
    return create(JobSpecSchema, { kind: { case: "terraform", value }, pool: spec.pool, secrets: spec.secrets });
  },

  async runAlongside(context) {
    await Promise.all([
      import("./state/server-relay.js").then(({ relayToServer }) => relayToServer(context)),
      isApply(context.spec) && import("./apply/checked-plan.js").then(({ verifyPlan }) => verifyPlan(context)),
      isApply(context.spec) && import("./state/state.js").then(({ followState }) => followState(context)),
    ]);
  },

  cleanUp: async (place) => (await import("./common/alias.js")).removeAliases(place),

  collect: async (context) => (await import("./collect.js")).collect(context),

  describeUnsaved: (cause, spec) => `its ${isApply(spec) ? "state" : "plan"} was not saved: ${cause}`,

  lossPolicy: {
    outlivesLoss: isApply,
    announce: async (context) => (await import("./apply/recovery.js")).announceApply(context),
    recover: async (context) => (await import("./apply/recovery.js")).recoverKeptStates(context),
  },
};
