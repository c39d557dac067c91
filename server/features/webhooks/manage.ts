import { create } from "@bufbuild/protobuf";
import { newId } from "../../../model/ids.js";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import {
  toWebhookEvent,
  toWebhookEventNames,
  toWebhookFormatName,
  WEBHOOK_FORMAT_BY_NAME,
} from "../../../model/webhooks.js";
import {
  type CreateWebhookRequest,
  type Webhook,
  WebhookSchema,
} from "../../../proto/gen/muster/v1/webhook_service_pb.js";
import { getUserId, type User } from "../../base/access/callers.js";
import { lockAgainstDisabling } from "../../base/access/people-store.js";
import { listWholePools, ownsServer } from "../../base/access/rights.js";
import { audit } from "../../base/audit/audit.js";
import { requirePools } from "../../base/pools/access.js";
import { loadCipher } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { parseReceiverUrl } from "./addresses.js";
import { guessFormat } from "./formats.js";
import { sealReceiver } from "./receiver.js";
import { newSigningSecret } from "./signature.js";
import * as store from "./store.js";

export function createWebhook(context: Context, user: User, request: CreateWebhookRequest) {
  const target = parseReceiverUrl(request.url);
  const { href: url, origin } = target;
  const format = toWebhookFormatName(request.format) ?? guessFormat(target);
  const pool = request.pool || null;
  if (!pool && !ownsServer(user))
    throw refusal("forbidden", "a webhook for every pool needs an admin of every pool; name a pool, with --pool");
  const [id, secret, events] = [newId("webhook"), newSigningSecret(), toWebhookEventNames(request.events)];
  return context.db.transaction(
    async (tx) => {
      await lockAgainstDisabling(tx, user);
      if (pool) await requirePools(tx, user, [pool]);
      if ((await store.countWebhooksIn(tx, pool)) >= LIMITS.webhooksPerPool) {
        const scope = pool ? `pool ${pool}` : "every pool";
        throw refusal(
          "wrong_state",
          `there are ${LIMITS.webhooksPerPool} webhooks for ${scope}, which is the limit; delete one first`,
        );
      }
      const sealed = sealReceiver(await loadCipher(context, tx), id, { url, secret });
      const row = await store.insertWebhook(tx, {
        id,
        name: request.name.trim(),
        format,
        origin,
        sealed,
        events,
        pool,
        createdBy: user.name,
        userId: getUserId(user),
      });
      audit(tx, user, { action: "webhook.create", subject: id, pool, detail: summarizeWebhook(row) });
      return { webhook: describeWebhook(row), secret };
    },
    { lock: "webhooks" },
  );
}

export async function listWebhooks({ db }: Context, user: User): Promise<Webhook[]> {
  return (await store.selectWebhooks(db, listWholePools(user))).map(describeWebhook);
}

export function deleteWebhook({ db }: Context, user: User, id: string): Promise<void> {
  return db.transaction(async (tx) => {
    const row = await store.deleteWebhookIfExists(tx, id, listWholePools(user));
    if (!row) throw refusal("not_found", `no webhook has the ID ${quoted(id)}; see: muster webhook list`);
    audit(tx, user, { action: "webhook.delete", subject: id, pool: row.pool, detail: summarizeWebhook(row) });
  });
}

function summarizeWebhook({ name, origin, events }: store.WebhookRow): string {
  const summary = `to ${origin}, on ${events.join(", ")}`;
  return name ? `${quoted(name)}, ${summary}` : summary;
}

function describeWebhook(row: store.WebhookRow & { pending?: number }): Webhook {
  const { id, name, origin, createdBy, pending, lastError } = row;
  return create(WebhookSchema, {
    id,
    name,
    origin,
    createdBy,
    pending,
    lastError,
    format: WEBHOOK_FORMAT_BY_NAME[row.format],
    events: row.events.map(toWebhookEvent),
    pool: row.pool ?? "",
    createdAt: toTimestamp(row.createdAt),
    lastDeliveredAt: toTimestamp(row.lastDeliveredAt),
  });
}
