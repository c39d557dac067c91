import { refusal } from "../../../model/refusal.js";
import type { MachineSpec } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { ownsServer } from "../../base/access/rights.js";
import type { Context } from "../../core/state/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { storeMachineSpec } from "./pool-store.js";
import { computeTemplateDigest, validateMachineSpec } from "./spec.js";

/** Sets a pool's machine spec, or removes it, which retires the machines. Returns a description for the audit trail. */
export async function configureMachines(
  { notifier, settings }: Context,
  tx: Transaction,
  user: User,
  pool: string,
  given: MachineSpec | undefined,
): Promise<string> {
  if (given && !ownsServer(user)) {
    throw refusal(
      "forbidden",
      "a provider acts with the server's own credentials, so this needs an admin of every pool",
    );
  }
  const spec = given && (await validateMachineSpec(given, settings));
  await storeMachineSpec(tx, pool, spec && { spec, templateDigest: computeTemplateDigest(spec) });
  tx.afterCommit(() => notifier.send("machines"));
  return spec ? `${spec.min} to ${spec.max} machines from ${spec.provider.case}` : "no machines";
}
