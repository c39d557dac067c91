import { create } from "@bufbuild/protobuf";
import { fillInItem } from "../../../model/spec/placeholders.js";
import { buildRevisionVariables } from "../../../model/spec/revision.js";
import { readItemVariables } from "../../../model/sweeps/items.js";
import { JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { fetchInputs, saveArtifacts } from "../common/files.js";
import type { AgentKind } from "../common/kind.js";
import { restoreCaches } from "./cache/restore.js";
import { type CacheToSave, saveCaches } from "./cache/save.js";
import { checkOut, clearEarlierCheckout } from "./git/checkout.js";

/** Runs a command line among the job's inputs, checkout and caches, and saves its artifacts and caches. */
export const command: AgentKind = {
  hasPrivateFiles: false,

  async prepare(context, item) {
    const { kind, workdir, batch, git, revision } = context.spec;
    if (kind.case !== "command") throw new Error("the job is not a command");
    if (git && !workdir) await clearEarlierCheckout(context);
    if (!workdir) await fetchInputs(context);
    const { argv } = kind.value;
    const env = { ...(git && { MUSTER_JOB_COMMIT: git.commit }), ...(revision && buildRevisionVariables(revision)) };
    if (item === undefined) return { commands: [argv], env };
    if (batch?.variables.length) return { commands: [argv], env: { ...readItemVariables(item), ...env } };
    return { commands: [fillInItem(argv, item, batch?.placeholder)], env };
  },

  async completeFolder(context) {
    const { git, cache, workdir } = context.spec;
    if (workdir) return undefined;
    if (git) await checkOut(context, git);
    return cache && restoreCaches(context, cache);
  },

  toCollect({ pool, artifacts, workdir, cache }) {
    if (artifacts.length === 0 && !cache) return undefined;
    return create(JobSpecSchema, { kind: { case: "command", value: {} }, pool, artifacts, workdir });
  },

  async collect(context) {
    const { warnings } = await saveArtifacts(context);
    await saveCaches(context, (context.notes ?? []) as CacheToSave[]);
    return { warnings };
  },

  // A job that had only a cache to save has lost nothing.
  describeUnsaved: (cause, { artifacts }) =>
    artifacts.length > 0 ? `its artifacts were not saved: ${cause}` : undefined,
};
