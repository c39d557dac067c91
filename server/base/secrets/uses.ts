import { getErrorMessage } from "../../../model/errors.js";
import { LIMITS } from "../../../model/limits.js";
import { refusal, refusalOf } from "../../../model/refusal.js";
import { listUsedSecrets } from "../../../model/secrets.js";
import { formatSize } from "../../../model/units.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { PlatformContext } from "../../platform/context.js";
import type { Queries } from "../../platform/db/database.js";
import { type Cipher, loadCipher } from "./cipher.js";
import { explainFileOnlySecret, formatSecretLabel } from "./secrets.js";
import { type SealedSecret, type SecretId, selectSealedSecrets } from "./store.js";

type SecretsByLabel = Map<string, SealedSecret>;

/** The values of a job's secrets by name, or why it cannot have them. */
export type OpenedSecrets =
  { values: Record<string, Uint8Array>; problem?: undefined } | { values?: undefined; problem: string };

/** Refuses a job that could not have its secrets if it started now. */
export async function checkSecrets(db: Queries, specs: JobSpec[], field?: string): Promise<void> {
  const found = await findSecrets(db, specs);
  for (const spec of specs) {
    const problem = findProblem(spec, found);
    if (problem) throw refusal("invalid", problem, field);
  }
}

/** Reads the secrets of all these jobs at once, and returns a function that gives each its own. */
export async function openSecrets(
  context: PlatformContext,
  db: Queries,
  specs: JobSpec[],
): Promise<(spec: JobSpec) => OpenedSecrets> {
  const found = await findSecrets(db, specs);
  const { cipher, keyProblem } = found.size > 0 ? await tryLoadCipher(context, db) : {};
  return (spec) => {
    if (listUsedSecrets(spec).length === 0) return { values: {} };
    const problem = findProblem(spec, found);
    if (problem) return { problem };
    return cipher ? openAll(cipher, listJobSecrets(spec, found)) : { problem: keyProblem ?? "" };
  };
}

async function tryLoadCipher(context: PlatformContext, db: Queries): Promise<{ cipher?: Cipher; keyProblem?: string }> {
  try {
    return { cipher: await loadCipher(context, db) };
  } catch (error) {
    if (!refusalOf(error)) throw error;
    return { keyProblem: getErrorMessage(error) };
  }
}

function openAll(cipher: Cipher, secrets: SealedSecret[]): OpenedSecrets {
  const values: [string, Uint8Array][] = [];
  for (const secret of secrets) {
    try {
      values.push([secret.name, cipher.open(secret.sealed, formatSecretLabel(secret))]);
    } catch {
      return { problem: `secret ${secret.name} is damaged in the database; ${formatRemedy(secret)}` };
    }
  }
  return { values: Object.fromEntries(values) };
}

async function findSecrets(db: Queries, specs: JobSpec[]): Promise<SecretsByLabel> {
  const ids = new Map<string, SecretId>();
  for (const spec of specs) {
    const { pool } = spec;
    for (const { name } of listUsedSecrets(spec)) ids.set(formatSecretLabel({ pool, name }), { pool, name });
  }
  const rows = ids.size > 0 ? await selectSealedSecrets(db, [...ids.values()]) : [];
  return new Map(rows.map((row) => [formatSecretLabel(row), row]));
}

function listJobSecrets(spec: JobSpec, found: SecretsByLabel): SealedSecret[] {
  return listUsedSecrets(spec).flatMap(({ name }) => found.get(formatSecretLabel({ pool: spec.pool, name })) ?? []);
}

function findProblem(spec: JobSpec, found: SecretsByLabel): string | undefined {
  const { pool } = spec;
  let bytes = 0;
  for (const { name, asFile } of listUsedSecrets(spec)) {
    const secret = found.get(formatSecretLabel({ pool, name }));
    if (!secret) return `pool ${pool} has no secret ${name}; ${formatRemedy({ pool, name })}`;
    if (secret.fileOnly && !asFile) return explainFileOnlySecret(name);
    bytes += secret.bytes;
  }
  if (bytes <= LIMITS.secretBytesPerJob) return undefined;
  return `the job's secrets take ${bytes} bytes, and the limit is ${formatSize(LIMITS.secretBytesPerJob)}; name fewer`;
}

function formatRemedy({ pool, name }: SecretId): string {
  return `set it with: muster secret set ${name} --pool ${pool}`;
}
