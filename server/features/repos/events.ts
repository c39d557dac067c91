// Takes a forge's webhook events. Gitea and Forgejo send GitHub's headers too. An event says only that something has
// changed, so its body is checked against its signature, and is neither kept nor parsed.
import { createHmac, timingSafeEqual } from "node:crypto";
import { refusal } from "../../../model/refusal.js";
import { formatSize, MiB } from "../../../model/units.js";
import { createCipherSource } from "../../base/secrets/cipher.js";
import type { PlatformContext } from "../../platform/context.js";
import { openCredentials } from "./common/credentials.js";
import { requestSync, selectRepo } from "./store/repo-store.js";

export interface RepoEvent {
  repoId: string;
  /** The headers X-GitHub-Event and X-Hub-Signature-256. */
  type: string;
  signature: string;
  body: AsyncIterable<Buffer>;
}

export const EVENTS_PATH = "/events/repos";

// GitHub sends no larger ones.
const MAX_BYTES = 25 * MiB;
// Muster's own statuses, for one, would otherwise come back to it as events.
const TYPES_OF_INTEREST = /^(ping|push|create|delete|pull_request|issue_comment)$/;

/** Resolves once the event is stored. */
export async function receiveEvent(context: PlatformContext, { repoId, type, signature, body }: RepoEvent) {
  const { db, notifier } = context;
  const repo = /^\w+$/.test(repoId) ? await selectRepo(db, repoId) : undefined;
  if (!repo) throw refusal("not_found", "no repository has this webhook; for its URL, see: muster repo show");
  const [, given] = /^sha256=([0-9a-f]{64})$/.exec(signature) ?? [];
  if (!given) throw refusal("bad_token", "the event is not signed; give the webhook its secret");
  const { webhookSecret } = openCredentials(await createCipherSource(context, db, "retry")(), repo);
  const hmac = createHmac("sha256", webhookSecret);
  let size = 0;
  for await (const chunk of body) {
    size += chunk.length;
    if (size > MAX_BYTES) throw refusal("invalid", `the event is larger than the limit of ${formatSize(MAX_BYTES)}`);
    hmac.update(chunk);
  }
  if (!timingSafeEqual(hmac.digest(), Buffer.from(given, "hex")))
    throw refusal("bad_token", "the event is signed with another secret; see: muster repo set --new-webhook-secret");
  if (!TYPES_OF_INTEREST.test(type)) return;
  await requestSync(db, repo.id, "event");
  notifier.send("repos");
}
