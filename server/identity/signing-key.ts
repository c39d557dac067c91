import type { JWK } from "jose";
import type { Context } from "../context.js";
import { only } from "../db/database.js";
import { cipherOf } from "../secrets/cipher.js";
import { insertSigningKeyIfNone, type SigningKeyRow, selectSigningKey } from "./store.js";

export const ALGORITHM = "RS256";

const LABEL = "signing key";

/** Read for each use, since a restore can replace it. The first use makes it. */
export async function signingKeyOf(context: Context) {
  const { importPKCS8 } = await import("jose");
  const cipher = await cipherOf(context, context.db);
  const { publicJwk, sealed } = (await selectSigningKey(context.db)) ?? (await makeSigningKey(context));
  return { id: publicJwk.kid, key: await importPKCS8(cipher.open(sealed, LABEL).toString(), ALGORITHM) };
}

export async function publicKeysOf(context: Context): Promise<JWK[]> {
  return [((await selectSigningKey(context.db)) ?? (await makeSigningKey(context))).publicJwk];
}

async function makeSigningKey(context: Context): Promise<SigningKeyRow> {
  const { calculateJwkThumbprint, exportJWK, exportPKCS8, generateKeyPair } = await import("jose");
  const { publicKey, privateKey } = await generateKeyPair(ALGORITHM, { extractable: true });
  const [jwk, pem] = await Promise.all([exportJWK(publicKey), exportPKCS8(privateKey)]);
  const publicJwk = { ...jwk, kid: await calculateJwkThumbprint(jwk), alg: ALGORITHM, use: "sig" };
  return context.db.transaction(async (tx) => {
    const sealed = (await cipherOf(context, tx)).seal(Buffer.from(pem), LABEL);
    return only(await insertSigningKeyIfNone(tx, { publicJwk, sealed }));
  });
}
