// A state keeps the value that a secret had at the last apply, and the next plan prints it as `"old" -> "new"`. So when
// a secret is replaced or removed, its earlier value is kept, and the workspace's jobs mask it too.

import type { JobSpec, SecretUse } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { createCipherSource } from "../../../base/secrets/cipher.js";
import { formatSecretLabel } from "../../../base/secrets/secrets.js";
import type { SecretId } from "../../../base/secrets/store.js";
import type { Context } from "../../../core/state/context.js";
import type { Queries, Transaction } from "../../../platform/db/database.js";
import { readPlanSettingsOutline } from "../extensions/inheritance.js";
import { insertEarlierSecret, selectAllEarlierSecrets, selectEarlierSecrets } from "../store/earlier-secret-store.js";
import { selectWorkspaces } from "../store/workspace-store.js";

/** Call it while the secret still has its old value. */
export async function keepReplacedSecret(context: Context, tx: Transaction, { pool, name }: SecretId): Promise<void> {
  for (const workspace of await selectWorkspaces(tx, [pool])) {
    const { secrets } = await readPlanSettingsOutline(context, tx, workspace);
    const uses = secrets.filter((use) => use.name === name);
    await keepValues(tx, workspace.name, uses);
  }
}

/** Keeps the values of the secrets that a workspace stops using. Call it before the new settings are stored. */
export function keepDroppedSecrets(tx: Transaction, name: string, before: WorkspaceSettings, after: WorkspaceSettings) {
  const remaining = new Set(before.pool === after.pool ? after.secrets.map((use) => use.name) : []);
  const dropped = before.secrets.filter((use) => !remaining.has(use.name));
  return keepValues(tx, name, dropped);
}

export async function openEarlierSecrets(context: Context, db: Queries, workspace: string, { pool }: JobSpec) {
  return openValues(context, db, workspace, await selectEarlierSecrets(db, workspace, pool));
}

/** This includes the secrets of the workspace's former pools, so the values must not leave the server. */
export async function openAllEarlierSecrets(context: Context, db: Queries, workspace: string) {
  return openValues(context, db, workspace, await selectAllEarlierSecrets(db, workspace));
}

async function openValues(
  context: Context,
  db: Queries,
  workspace: string,
  secrets: (SecretId & { sealed: Buffer })[],
) {
  const getCipher = createCipherSource(context, db, "retry");
  const values: Buffer[] = [];
  for (const secret of secrets) {
    const cipher = await getCipher();
    try {
      values.push(cipher.open(secret.sealed, formatSecretLabel(secret)));
    } catch {
      // Users repair a damaged secret by setting it again, so the damaged earlier value must not block the workspace's
      // jobs.
      context.log.warn(
        `an earlier value of secret ${secret.name} is damaged, so workspace ${workspace} cannot mask it`,
      );
    }
  }
  return values;
}

async function keepValues(tx: Transaction, workspace: string, uses: SecretUse[]): Promise<void> {
  for (const name of new Set(uses.map((use) => use.name))) {
    const isVariable = uses.some((use) => use.name === name && use.variable.startsWith("TF_VAR_"));
    await insertEarlierSecret(tx, workspace, name, isVariable);
  }
}
