// An engine announces a state, and then uploads it to a signed URL. The ticket holds the announcement, so nothing is
// stored in between. Terraform before 1.6 sends the state with the announcement instead.
import { createHash } from "node:crypto";
import { Readable } from "node:stream";
import { JsonScanner } from "../../../../model/json-scanner.js";
import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { selectNow } from "../../../platform/db/clock.js";
import { writeStream } from "../../terraform/sealed/files.js";
import {
  pushState,
  requireSuccessor,
  requireWritableState,
  type StatePush,
  stateTooLargeError,
} from "../../terraform/state/states.js";
import { selectState } from "../../terraform/store/state-store.js";
import { type Answer, type Call, getUser } from "../protocol/call.js";
import { toAnswer } from "../protocol/documents.js";
import { notJsonError, tooLargeError } from "../protocol/requests.js";
import { buildSignedUrl } from "../protocol/tickets.js";
import { findRouteWorkspace } from "../workspaces/resource.js";
import { findOwnLockId } from "./locks.js";
import { toStateId } from "./versions.js";

interface AnnouncedState extends StatePush {
  md5: string;
}

/** The engines also send the state, and its outputs, in the format of `show -json`. Muster keeps neither. */
const MAX_COPY_BYTES = 4 * LIMITS.stateBytes;
/** `state push` announces its state within this time of taking the lock. */
const PUSH_MS = 30_000;
const INLINE_STATE = /"state"\s*:\s*"([^"]*)"/;

export async function announceState(call: Call): Promise<Answer> {
  const user = getUser(call);
  const workspace = await findRouteWorkspace(call);
  const { name, stateVersion, lockedAt } = workspace;
  const { serial, lineage, md5, force, inline } = await readAnnouncement(call);
  const lockId = findOwnLockId(user, workspace);
  const current = await selectState(call.context.db, name, stateVersion);
  // With a `cloud` block, `state push -force` does not send its flag. But an engine compares the states itself once it
  // has the lock, so if it has just taken that and nothing has been written since, a state that does not follow on is meant.
  const isNewLock = lockId && lockedAt && (await selectNow(call.context.db)).getTime() - lockedAt.getTime() < PUSH_MS;
  const hasCompared = Boolean(call.program && isNewLock && current && current.createdAt < lockedAt);
  const announced: AnnouncedState = {
    workspace: name,
    backend: "cloud",
    force: force || hasCompared,
    lockId,
    replacesVersion: stateVersion,
    md5,
  };
  // The upload is checked again, but the engines show only the status of a refusal there.
  await requireWritableState(call.context.db, user, workspace, announced);
  requireSuccessor(current, { serial, lineage: lineage ?? current?.lineage ?? "" }, announced);
  const resource = { type: "state-versions", id: toStateId(name, serial) };
  if (inline) {
    await storeState(call, announced, Readable.from([inline]));
    return toAnswer({ ...resource, attributes: { serial, status: "finalized" } }, 201);
  }
  const attributes = {
    serial,
    status: "pending",
    "hosted-state-upload-url": await buildSignedUrl(call, "state", announced),
    "hosted-json-state-upload-url": await buildSignedUrl(call, "json-state", null),
  };
  return toAnswer({ ...resource, attributes }, 201);
}

export async function receiveState(call: Call): Promise<Answer> {
  await storeState(call, call.claims as AnnouncedState, call.readBody(LIMITS.stateBytes, stateTooLargeError));
  return {};
}

export async function discardJsonState(call: Call): Promise<Answer> {
  for await (const _ of call.readBody(MAX_COPY_BYTES, () => tooLargeError("the state as JSON", MAX_COPY_BYTES)));
  return {};
}

async function storeState(call: Call, announced: AnnouncedState, content: AsyncIterable<Buffer>): Promise<void> {
  async function* verify() {
    const hash = createHash("md5");
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest("hex") !== announced.md5) throw refusal("invalid", "the state does not match its md5");
  }
  const user = getUser(call);
  await pushState(call.context, user, announced, await writeStream(call.context, user, verify()));
}

/** The body may be as large as the state's outputs, so it is scanned as it arrives, and kept only while it is small. */
async function readAnnouncement(call: Call) {
  const attributes: Record<string, unknown> = {};
  const scanner = new JsonScanner(3, ([data, section, name], value) => {
    if (data !== "data" || section !== "attributes") return;
    if (["serial", "lineage", "md5", "force", "state"].includes(String(name))) attributes[String(name)] = value;
  });
  const kept: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of call.readBody(MAX_COPY_BYTES, () => tooLargeError("the request", MAX_COPY_BYTES))) {
    scanner.write(chunk);
    bytes += chunk.length;
    if (bytes > LIMITS.requestBytes) continue;
    await call.reserveMemory(bytes);
    kept.push(chunk);
  }
  if (!scanner.end()) throw notJsonError();
  const { serial, lineage, md5, force, state } = attributes;
  if (typeof serial !== "number" || !Number.isSafeInteger(serial) || serial < 0 || !/^[0-9a-f]{32}$/.test(String(md5)))
    throw refusal("invalid", "a state version needs a serial and an md5");
  // The scanner reports a long string as undefined.
  const isInline = "state" in attributes && state !== null && state !== "";
  if (isInline && bytes > LIMITS.requestBytes) throw tooLargeError("a request with a state in it", LIMITS.requestBytes);
  const encoded = isInline ? (INLINE_STATE.exec(Buffer.concat(kept).toString("latin1"))?.[1] ?? "") : undefined;
  return {
    serial,
    md5: String(md5),
    lineage: typeof lineage === "string" ? lineage : undefined,
    force: force === true,
    inline: encoded === undefined ? undefined : Buffer.from(encoded, "base64"),
  };
}
