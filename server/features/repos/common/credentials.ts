import { randomBytes } from "node:crypto";
import type { Cipher } from "../../../base/secrets/cipher.js";
import type { RepoRow } from "../store/repo-store.js";

export interface Credentials {
  token: string;
  webhookSecret: string;
}

export function newWebhookSecret(): string {
  return randomBytes(32).toString("hex");
}

export function sealCredentials(cipher: Cipher, id: string, credentials: Credentials): Buffer {
  return cipher.seal(Buffer.from(JSON.stringify(credentials)), `repo ${id}`);
}

export function openCredentials(cipher: Cipher, { id, sealed }: RepoRow): Credentials {
  return JSON.parse(cipher.open(sealed, `repo ${id}`).toString()) as Credentials;
}
