import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { hostname } from "node:os";
import { createSecureContext } from "node:tls";
import { messageOf } from "../../model/errors.js";
import { only, type Queries } from "../db/database.js";
import { sql } from "../db/sql.js";

export interface Certificate {
  cert: string;
  key: string;
}

const DAY_MS = 86_400_000;

export function readCertificate(certFile: string, keyFile: string): Certificate {
  try {
    const certificate = { cert: readFileSync(certFile, "utf8").trim(), key: readFileSync(keyFile, "utf8").trim() };
    createSecureContext(certificate);
    if (!new X509Certificate(certificate.cert).checkPrivateKey(createPrivateKey(certificate.key)))
      throw new Error("they do not match");
    return certificate;
  } catch (cause) {
    const remedy = "give a PEM certificate and its unencrypted key";
    throw new Error(`cannot use --tls-cert ${certFile} with --tls-key ${keyFile}: ${messageOf(cause)}; ${remedy}`, {
      cause,
    });
  }
}

/** Made once and kept in the database, since tokens name it and every replica must serve the same one. */
export async function selfSignedCertificate(db: Queries, publicUrl: string | undefined): Promise<Certificate> {
  const stored = await storedCertificate(db);
  if (stored) return stored;
  const { generate } = await import("selfsigned");
  const publicHost = publicUrl && new URL(publicUrl).hostname.replace(/^\[|\]$/g, "");
  const names = [...new Set(["localhost", "127.0.0.1", "::1", hostname(), publicHost || "localhost"])];
  const made = await generate([{ name: "commonName", value: "Muster" }], {
    keyType: "ec",
    algorithm: "sha256",
    notBeforeDate: new Date(Date.now() - DAY_MS),
    notAfterDate: new Date(Date.now() + 20 * 365 * DAY_MS),
    extensions: [
      { name: "basicConstraints", cA: false },
      { name: "extKeyUsage", serverAuth: true },
      {
        name: "subjectAltName",
        altNames: names.map((name) => (isIP(name) ? { type: 7, ip: name } : { type: 2, value: name })),
      },
    ],
  });
  await db.rows(sql`insert into certificate (cert, key) values (${made.cert}, ${made.private}) on conflict do nothing`);
  return only(await db.rows<Certificate>(sql`select cert, key from certificate`));
}

export async function storedCertificate(db: Queries): Promise<Certificate | undefined> {
  return (await db.rows<Certificate>(sql`select cert, key from certificate`))[0];
}

export function pinOf({ cert }: Certificate): string {
  return new X509Certificate(cert).fingerprint256.replaceAll(":", "").toLowerCase();
}
