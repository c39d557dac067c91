import { durationMs } from "@bufbuild/protobuf/wkt";
import { createClient, type Transport } from "@connectrpc/connect";
import { backoffMs } from "../../../client/connection/retry.js";
import { isRetryable } from "../../../model/refusal.js";
import { pause } from "../../../model/waiting.js";
import { IdentityService } from "../../../proto/gen/muster/v1/identity_service_pb.js";
import { writePrivateFile } from "../../system/private-file.js";

export interface IdentityTokenRequest {
  transport: Transport;
  jobToken: string;
  /** The audience of each token, by the variable that names its file. */
  identities: Record<string, string>;
  folder: string;
  signal: AbortSignal;
}

const CALL_TIMEOUT_MS = 15_000;
const AFTER_FAILURE_MS = 15_000;
// A token is replaced early, so that the one in the file outlasts a short outage.
const RENEWALS_PER_LIFETIME = 5;

/** Writes an OIDC token for each identity, retrying through outages. Returns the files' paths, by variable. */
export async function writeIdentityTokens(job: IdentityTokenRequest): Promise<Record<string, string>> {
  const paths: [string, string][] = [];
  for (const [variable, audience] of Object.entries(job.identities))
    paths.push([variable, (await renew(job, variable, audience)).path]);
  return Object.fromEntries(paths);
}

/** Renews the tokens until the signal aborts, and never rejects. It starts at once, since their age is unknown. */
export async function keepIdentityTokensFresh(job: IdentityTokenRequest): Promise<void> {
  const keepFresh = async ([variable, audience]: [string, string]) => {
    while (!job.signal.aborted) {
      const renewed = await renew(job, variable, audience).catch(() => undefined);
      await pause(renewed?.dueInMs || AFTER_FAILURE_MS, job.signal);
    }
  };
  await Promise.all(Object.entries(job.identities).map(keepFresh));
}

async function renew(job: IdentityTokenRequest, variable: string, audience: string) {
  const { token, lifetime } = await fetchToken(job, audience);
  const path = await writePrivateFile(job.folder, `identity.${variable}`, token);
  return { path, dueInMs: lifetime && durationMs(lifetime) / RENEWALS_PER_LIFETIME };
}

async function fetchToken({ transport, jobToken, signal }: IdentityTokenRequest, audience: string) {
  const client = createClient(IdentityService, transport);
  const options = { headers: { authorization: `Bearer ${jobToken}` }, signal, timeoutMs: CALL_TIMEOUT_MS };
  for (let tries = 0; ; tries++) {
    signal.throwIfAborted();
    try {
      return await client.issueIdentity({ audience }, options);
    } catch (error) {
      if (!isRetryable(error)) throw error;
      await pause(backoffMs(tries), signal);
    }
  }
}
