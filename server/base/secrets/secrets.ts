import { isUtf8 } from "node:buffer";
import { create } from "@bufbuild/protobuf";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { findMaskWarning, findSecretNameProblem } from "../../../model/secrets.js";
import { quoted, truncate } from "../../../model/text.js";
import { formatSize } from "../../../model/units.js";
import {
  type DeleteSecretRequest,
  type Secret,
  SecretSchema,
  type SetSecretRequest,
} from "../../../proto/gen/muster/v1/secret_service_pb.js";
import type { PlatformContext } from "../../platform/context.js";
import type { Transaction } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import type { User } from "../access/callers.js";
import { audit } from "../audit/audit.js";
import { getDefaultPool, requirePools, resolvePoolFilter } from "../pools/access.js";
import { lockPool } from "../pools/store.js";
import { loadCipher } from "./cipher.js";
import { deleteSecretIfExists, type SecretId, type SecretRow, selectSecretsIn, upsertSecret } from "./store.js";

/** Runs while the secret, if it exists, still has its old value. */
export type BeforeSecretReplaced = (tx: Transaction, id: SecretId) => Promise<void>;

export async function setSecret(
  context: PlatformContext,
  user: User,
  request: SetSecretRequest,
  beforeReplaced: BeforeSecretReplaced,
) {
  const { name, value } = request;
  const id = { pool: request.pool || getDefaultPool(user), name };
  const problem = findSecretNameProblem(name);
  if (problem) throw refusal("invalid", problem);
  if (value.length > LIMITS.secretBytes)
    throw refusal("invalid", `the value has ${value.length} bytes, and the limit is ${formatSize(LIMITS.secretBytes)}`);
  const fileOnly = value.includes(0) || !isUtf8(value);
  const row = await context.db.transaction(async (tx) => {
    await requirePools(tx, user, [id.pool]);
    const sealed = (await loadCipher(context, tx)).seal(value, formatSecretLabel(id));
    audit(tx, user, { action: "secret.set", subject: name, pool: id.pool });
    await beforeReplaced(tx, id);
    return upsertSecret(tx, { ...id, sealed, bytes: value.length, fileOnly, updatedBy: user.name });
  });
  const warnings = [
    findMaskWarning(name, value),
    fileOnly ? explainFileOnlySecret(name) : findLineBreakWarning(name, value),
  ];
  return { secret: describeSecret(row), warnings: warnings.flatMap((warning) => warning ?? []) };
}

export async function listSecrets({ db }: PlatformContext, user: User, pool: string): Promise<Secret[]> {
  return (await selectSecretsIn(db, await resolvePoolFilter(db, user, pool))).map(describeSecret);
}

/** Lists what in one feature would fail without the secret, each as in "schedule nightly". */
export type FindSecretUsers = (tx: Transaction, id: SecretId) => Promise<string[]>;

export async function deleteSecret(
  context: PlatformContext,
  user: User,
  request: DeleteSecretRequest,
  finders: FindSecretUsers[],
): Promise<{ pool: string }> {
  const id = { pool: request.pool || getDefaultPool(user), name: request.name };
  await context.db.transaction(async (tx) => {
    // Whatever starts to use a secret locks its pool too, so no use can appear between the search and the commit.
    await lockPool(tx, id.pool);
    await requirePools(tx, user, [id.pool]);
    const isDeleted = await deleteSecretIfExists(tx, id);
    if (!isDeleted)
      throw refusal("not_found", `pool ${id.pool} has no secret ${quoted(id.name)}; see: muster secret list`);
    const users: string[] = [];
    for (const find of finders) users.push(...(await find(tx, id)));
    if (users.length > 0) {
      const remedy = "take it from each first, or give it a new value with: muster secret set";
      throw refusal("wrong_state", `secret ${id.name} is used by ${truncate(users.join(", "), 500)}; ${remedy}`);
    }
    audit(tx, user, { action: "secret.delete", subject: id.name, pool: id.pool });
  });
  return { pool: id.pool };
}

/** The label is unambiguous, because neither name can contain a space. */
export function formatSecretLabel({ pool, name }: SecretId): string {
  return `secret ${pool} ${name}`;
}

export function explainFileOnlySecret(name: string): string {
  return `secret ${name} has a NUL or is not UTF-8, so no variable can hold it; use --secret-file VAR=${name}`;
}

/** Warns of a single line that ends in a line break, which is what `echo` makes of a password. */
function findLineBreakWarning(name: string, value: Uint8Array): string | undefined {
  if (value.length < 2 || value.indexOf(10) !== value.length - 1) return undefined;
  return `secret ${name} ends with a line break, which jobs get too; to leave it out, use printf %s and not echo`;
}

function describeSecret(row: SecretRow): Secret {
  return create(SecretSchema, { ...row, updatedAt: toTimestamp(row.updatedAt) });
}
