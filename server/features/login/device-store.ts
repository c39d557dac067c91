import { LIMITS } from "../../../model/limits.js";
import type { RoleName } from "../../../model/roles.js";
import { hashToken } from "../../base/access/store.js";
import { columns } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { interval, sql } from "../../platform/db/sql.js";

const IS_VALID = sql`created_at > now() - ${interval(LIMITS.loginWaitMinutes * 60_000)}`;
const MAX_PER_ADDRESS = 10_000;

/** Anyone can start one, so this also deletes those that have expired, and their address's oldest past a limit. */
export async function insertDeviceLogin(db: Queries, secret: string, userCode: string, address: string): Promise<void> {
  await db.rows(sql`
    with removed as (
      delete from device_logins where not ${IS_VALID}
        or hash = any(array(
          select hash from device_logins where address = ${address} order by created_at desc offset ${MAX_PER_ADDRESS - 1}))
    )
    insert into device_logins (hash, user_code, address) values (${hashToken(secret)}, ${userCode}, ${address})`);
}

export function selectUnanswered(db: Queries, userCode: string) {
  return db.first(sql`
    select ${columns("device_logins", "address, created_at")} from device_logins
    where user_code = ${userCode} and token_id is null and ${IS_VALID}`);
}

/** Returns false unless the login was waiting for an answer. */
export async function markAllowed(db: Queries, userCode: string, tokenId: string, role: RoleName): Promise<boolean> {
  const rows = await db.rows(sql`
    update device_logins set token_id = ${tokenId}, role = ${role}
    where user_code = ${userCode} and token_id is null and ${IS_VALID} returning 1`);
  return rows.length > 0;
}

export async function deleteUnanswered(db: Queries, userCode: string): Promise<boolean> {
  const rows = await db.rows(
    sql`delete from device_logins where user_code = ${userCode} and token_id is null returning 1`,
  );
  return rows.length > 0;
}

export async function hasDeviceLogin(db: Queries, secret: string): Promise<boolean> {
  return (await db.rows(sql`select 1 from device_logins where hash = ${hashToken(secret)} and ${IS_VALID}`)).length > 0;
}

/** Deletes the login that it returns, so that only one transaction can commit with it. */
export function takeAllowed(tx: Queries, secret: string) {
  return tx.first(sql`
    delete from device_logins where hash = ${hashToken(secret)} and token_id is not null and ${IS_VALID}
    returning ${columns("device_logins", "token_id, role").notNull("tokenId", "role")}`);
}
