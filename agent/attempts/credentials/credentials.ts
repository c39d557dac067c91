import { chown, mkdir } from "node:fs/promises";
import type { Grant } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { locateCredentialsFolder } from "../../data-folder/layout.js";
import type { JobAccount } from "../../executors/common/executor.js";
import type { JobContext, PreparedJob } from "../../kinds/common/kind.js";
import { hasPrivateFiles } from "../../kinds/kinds.js";
import type { Journal } from "../../supervisor/common/journal.js";
import { Mask } from "../../supervisor/log/mask.js";
import { writePrivateFile } from "../../system/private-file.js";
import { removeTree } from "../../system/remove-tree.js";
import { keepIdentityTokensFresh, writeIdentityTokens } from "./identity-tokens.js";
import { deliverSecrets } from "./secrets.js";

/** Replaces an attempt's secrets in a message with stars. */
export type Redactor = (message: string) => string;

/** Writes a job's secret files, identity tokens and private files, and returns the environment variables for them. */
export async function deliverCredentials(
  context: JobContext,
  grant: Grant,
  { privateFiles }: PreparedJob,
  account?: JobAccount,
): Promise<Record<string, string>> {
  const { key, spec, transport, jobToken, signal } = context;
  const folder = locateCredentialsFolder(key);
  await removeTree(folder);
  await mkdir(folder, { mode: 0o700 });
  if (account) await chown(folder, account.uid, account.gid);
  const { env, warnings } = await deliverSecrets(spec, grant.secrets, folder);
  for (const warning of warnings) context.say(warning);
  const identities = await writeIdentityTokens({ transport, jobToken, identities: spec.identities, folder, signal });
  const variables = { ...env, ...identities };
  for (const [name, content] of Object.entries(privateFiles?.(variables) ?? {}))
    await writePrivateFile(folder, name, content);
  return variables;
}

/** Builds the journal's record of a job's credentials, which holds no values. Returns undefined if it has none. */
export function describeCredentials({ spec, secrets, masked }: Grant): Journal["credentials"] {
  const hasSecrets = Boolean(spec?.secrets.length) || Object.keys(secrets).length > 0 || masked.length > 0;
  const identities = spec?.identities ?? {};
  const hasFiles = Object.keys(identities).length > 0 || hasPrivateFiles(spec);
  return hasSecrets || hasFiles ? { hasSecrets, identities } : undefined;
}

export function listSecretValues(grant: Grant): Buffer[] {
  return [...Object.values(grant.secrets), ...grant.masked].map((value) => Buffer.from(value));
}

export function createRedactor(grant: Grant): Redactor {
  let mask: Mask | undefined;
  return (message) => {
    mask ??= new Mask(listSecretValues(grant));
    return mask.maskText(message);
  };
}

/**
 * Creates the redactor for an adopted attempt, whose secrets this agent does not know. Messages quote whatever a job
 * chose, such as a file's name, so it hides everything in quotes.
 */
export function createBlindRedactor({ credentials }: Journal): Redactor {
  return (message) => (credentials?.hasSecrets ? message.replace(/".*"/s, '"***"') : message);
}

/** Keeps an attempt's identity tokens fresh while its processes live, and then removes its credentials. */
export class JobCredentials {
  readonly #removal = new AbortController();
  #renewing: Promise<void> | undefined;

  constructor(
    private readonly caller: Pick<JobContext, "key" | "transport" | "jobToken">,
    private readonly identities: Record<string, string>,
  ) {}

  keepFresh(): void {
    const folder = locateCredentialsFolder(this.caller.key);
    this.#renewing ??= keepIdentityTokensFresh({
      ...this.caller,
      identities: this.identities,
      folder,
      signal: this.#removal.signal,
    });
  }

  async remove(): Promise<void> {
    this.#removal.abort();
    await this.#renewing?.catch(() => {});
    // If this fails, the next agent in this data folder removes the credentials.
    await removeTree(locateCredentialsFolder(this.caller.key)).catch(() => {});
  }
}
