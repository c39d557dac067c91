import type { WebhookEventName } from "../../../model/webhooks.js";
import { as, columns, json } from "../../platform/db/columns.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import { allOf, interval, type Row, sql } from "../../platform/db/sql.js";
import type { StoredEvent } from "./message.js";

declare module "../../platform/db/columns.js" {
  interface NarrowedColumns {
    webhooks: { events: WebhookEventName[] };
  }
}

/** A webhook whose `pool` is null receives the events of every pool. */
export const WEBHOOK = columns("webhooks");
export type WebhookRow = Row<typeof WEBHOOK>;

const DELIVERY = sql`
  ${columns("deliveries", "seq, message_id, webhook_id, tries, created_at")},
  (select stopped_because from webhooks w where w.id = webhook_id) ${as("stopped_because", "text | null")}`;
export type WebhookDelivery = Row<typeof DELIVERY> & StoredEvent;

export function insertWebhook(
  db: Queries,
  row: Omit<WebhookRow, "createdAt" | "lastDeliveredAt" | "lastError" | "stoppedBecause">,
) {
  return db.one(sql`
    insert into webhooks (id, name, format, origin, sealed, events, pool, created_by, user_id)
    values (${row.id}, ${row.name}, ${row.format}, ${row.origin}, ${row.sealed}, ${row.events}, ${row.pool}, ${row.createdBy}, ${row.userId})
    returning ${WEBHOOK}`);
}

export async function countWebhooksIn(db: Queries, pool: string | null): Promise<number> {
  const { count } = await db.one(sql`
    select count(*) ${as("count", "bigint")} from webhooks where pool is not distinct from ${pool}`);
  return count;
}

export function selectWebhooks(db: Queries, pools: string[] | null) {
  return db.rows(sql`
    select ${WEBHOOK}, (select count(*) from deliveries where webhook_id = w.id) ${as("pending", "bigint")}
    from webhooks w where ${allOf(pools && sql`pool = any(${pools})`)} order by created_at, id`);
}

export function deleteWebhookIfExists(db: Queries, id: string, pools: string[] | null) {
  const filter = allOf(sql`id = ${id}`, pools && sql`pool = any(${pools})`);
  return db.first(sql`delete from webhooks where ${filter} returning ${WEBHOOK}`);
}

/** Their deliveries then fail, and not vanish, so that admins see among their concerns that events are being missed. */
export function stopWebhooksOfUsers(tx: Transaction, userIds: string[], cause: string): void {
  const reason = `${cause}; create it anew, and delete this one`;
  tx.write(sql`
    update webhooks set stopped_because = ${reason}, last_error = ${reason}
    where user_id = any(${userIds}) and stopped_because is null`);
}

export async function selectStoppedWebhookIds(db: Queries, userIds: string[]): Promise<string[]> {
  const rows = await db.rows(sql`
    select ${columns("webhooks", "id")} from webhooks
    where user_id = any(${userIds}) and stopped_because is not null order by id`);
  return rows.map(({ id }) => id);
}

export function selectWebhooksWithDueDeliveries(db: Queries): Promise<WebhookRow[]> {
  return db.rows(sql`
    select ${WEBHOOK}
    from webhooks w, lateral (select from deliveries where webhook_id = w.id and due_at <= now() limit 1) due`);
}

/**
 * Claims the next due delivery by postponing it for `forMs`. Other replicas skip it for that long, and pick it up
 * afterwards if this one has died.
 */
export async function claimDueDelivery(
  db: Queries,
  webhookId: string,
  forMs: number,
): Promise<WebhookDelivery | undefined> {
  const row = await db.first(sql`
    update deliveries set due_at = now() + ${interval(forMs)}, tries = tries + 1
    where seq = (
      select seq from deliveries where webhook_id = ${webhookId} and due_at <= now()
      order by due_at, seq limit 1 for update skip locked)
    returning ${DELIVERY}, jsonb_build_object('event', event, 'facts', facts) ${as("content", json<StoredEvent>())}`);
  if (!row) return undefined;
  const { content, ...delivery } = row;
  return { ...delivery, ...content };
}

// The next two functions write `deliveries` and `webhooks` in separate statements, so that they cannot deadlock with a
// webhook's deletion. They match on the message ID too, because a restore restarts `seq`, which may belong to another
// event by the time a POST is answered.

export async function recordDelivered(db: Queries, { seq, messageId, webhookId }: WebhookDelivery): Promise<void> {
  await db.rows(sql`delete from deliveries where seq = ${seq} and message_id = ${messageId}`);
  await db.rows(sql`update webhooks set last_delivered_at = now(), last_error = '' where id = ${webhookId}`);
}

export async function recordDeliveryFailure(db: Queries, delivery: WebhookDelivery, error: string, waitMs: number) {
  const { seq, messageId, webhookId, tries } = delivery;
  await db.rows(sql`
    update deliveries set due_at = now() + ${interval(waitMs)}
    where seq = ${seq} and message_id = ${messageId} and tries = ${tries}`);
  await db.rows(sql`update webhooks set last_error = ${error} where id = ${webhookId}`);
}

/** Deletes deliveries that have been tried and are older than `before`, and all but each webhook's newest `keep`. */
export function dropDeliveries(
  db: Queries,
  before: Date,
  keep: number,
): Promise<{ webhookId: string; count: number }[]> {
  return db.rows(sql`
    with dropped as (
      delete from deliveries where seq = any(array(
        select seq from (
          select seq, tries, created_at, row_number() over (partition by webhook_id order by seq desc) as place
          from deliveries
        ) ranked
        where place > ${keep} or (tries > 0 and created_at < ${before})))
      returning webhook_id
    )
    select ${columns("deliveries", "webhook_id")}, count(*) ${as("count", "bigint")} from dropped group by webhook_id`);
}
