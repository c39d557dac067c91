// The engines send no token with an upload or a read of a log, so those URLs end in a ticket. It is encrypted under the
// data key, so any replica can check it and none stores it. It names one object, and works only while the token that it
// was given to does.
import { refusal } from "../../../../model/refusal.js";
import { toUser } from "../../../base/access/callers.js";
import { selectToken } from "../../../base/access/store.js";
import { type Cipher, loadCipher } from "../../../base/secrets/cipher.js";
import type { Context } from "../../../core/state/context.js";
import { API_PATH, type Call, getUser, type TicketPurpose } from "./call.js";

interface Ticket {
  tokenId: string;
  expiresAt: number;
  claims: unknown;
}

const UPLOAD_MS = 15 * 60_000;
// The engines ask for a log's URL once, so it must outlast the run and its wait for approval.
const LOG_MS = 24 * 3_600_000;

export async function buildSignedUrl(call: Call, purpose: TicketPurpose, claims: unknown): Promise<string> {
  const { context, serverUrl } = call;
  const expiresAt = Date.now() + (purpose === "log" ? LOG_MS : UPLOAD_MS);
  const ticket: Ticket = { tokenId: getUser(call).token.id, expiresAt, claims };
  const cipher = await loadCipher(context, context.db);
  const sealed = cipher.seal(Buffer.from(JSON.stringify(ticket)), formatLabel(purpose));
  return `${serverUrl}${API_PATH}/signed/${purpose}/${sealed.toString("base64url")}`;
}

export async function openTicket(context: Context, purpose: TicketPurpose, text: string) {
  // This caller is not known yet, so it must not be the one that binds the database to a key.
  const ticket = decrypt(await loadCipher(context, context.db, "tentative"), purpose, text);
  const token = ticket && ticket.expiresAt > Date.now() && (await selectToken(context.db, ticket.tokenId));
  if (!token) throw refusal("bad_token", "this address is not valid, or has expired; ask for it again");
  return { user: toUser(token), claims: ticket.claims };
}

function decrypt(cipher: Cipher, purpose: TicketPurpose, text: string): Ticket | undefined {
  try {
    const sealed = Buffer.from(text, "base64url");
    return JSON.parse(cipher.open(sealed, formatLabel(purpose)).toString()) as Ticket;
  } catch {
    return undefined;
  }
}

function formatLabel(purpose: TicketPurpose): string {
  return `ticket for a ${purpose}`;
}
