import type { JWK } from "jose";
import type { Queries } from "../db/database.js";
import { sql } from "../db/sql.js";

export interface SigningKeyRow {
  publicJwk: JWK;
  sealed: Buffer;
}

export async function selectSigningKey(db: Queries): Promise<SigningKeyRow | undefined> {
  return (await db.rows<SigningKeyRow>(sql`select public_jwk, sealed from signing_key`))[0];
}

/** Returns the one that is stored, which is another replica's if that came first. */
export function insertSigningKeyIfNone(db: Queries, { publicJwk, sealed }: SigningKeyRow): Promise<SigningKeyRow[]> {
  return db.rows(sql`
    insert into signing_key (public_jwk, sealed) values (${JSON.stringify(publicJwk)}, ${sealed})
    on conflict (singleton) do update set singleton = true returning public_jwk, sealed`);
}

/** The ID of the spec that an attempt runs, if neither it nor its job has ended. */
export async function selectSpecIdIfRunning(db: Queries, jobId: string, attempt: number): Promise<string | undefined> {
  const rows = await db.rows<{ specId: string }>(sql`
    select coalesce(batch_id, id) as spec_id from jobs
    where id = ${jobId} and attempt = ${attempt} and state = 'running'`);
  return rows[0]?.specId;
}
