import { createCipheriv, createDecipheriv, hkdfSync, randomBytes } from "node:crypto";
import type { Context } from "../context.js";
import { only, type Queries } from "../db/database.js";
import { sql } from "../db/sql.js";

const ALGORITHM = "aes-256-gcm";
const [KEY_BYTES, NONCE_BYTES, TAG_BYTES] = [32, 12, 16];
const DATA_KEY = "data key";

/** Encrypts under a label, without which the result does not open, so that one row cannot be passed off as another. */
export class Cipher {
  constructor(private readonly key: Uint8Array) {}

  seal(plain: Uint8Array, label: string): Buffer {
    const nonce = randomBytes(NONCE_BYTES);
    const cipher = createCipheriv(ALGORITHM, this.key, nonce).setAAD(Buffer.from(label));
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  }

  open(sealed: Buffer, label: string): Buffer {
    const decipher = createDecipheriv(ALGORITHM, this.key, sealed.subarray(0, NONCE_BYTES), {
      authTagLength: TAG_BYTES,
    });
    decipher.setAAD(Buffer.from(label)).setAuthTag(sealed.subarray(-TAG_BYTES));
    return Buffer.concat([decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES)), decipher.final()]);
  }
}

/** The data key is read for each use, since a restore can replace it. The first use makes it. */
export async function cipherOf({ settings }: Pick<Context, "settings">, db: Queries): Promise<Cipher> {
  const outer = new Cipher(new Uint8Array(hkdfSync("sha256", settings.secretKey, "", "muster", KEY_BYTES)));
  const read = () => db.rows<{ wrapped: Buffer }>(sql`select wrapped from data_key`);
  let rows = await read();
  if (rows.length === 0) {
    await db.rows(
      sql`insert into data_key (wrapped) values (${outer.seal(randomBytes(KEY_BYTES), DATA_KEY)}) on conflict do nothing`,
    );
    rows = await read();
  }
  return new Cipher(outer.open(only(rows).wrapped, DATA_KEY));
}
