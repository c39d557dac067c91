import { durationMs } from "@bufbuild/protobuf/wkt";
import { newId } from "../../../model/ids.js";
import { refusal } from "../../../model/refusal.js";
import { type ForgeName, toForgeName } from "../../../model/repos.js";
import { truncate } from "../../../model/text.js";
import { newToken } from "../../../model/tokens.js";
import type { CreateRepoRequest, UpdateRepoRequest } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { insertToken } from "../../base/access/store.js";
import { audit } from "../../base/audit/audit.js";
import { getDefaultPool, requirePools } from "../../base/pools/access.js";
import { loadCipher } from "../../base/secrets/cipher.js";
import { findRepo, lockRepoForChange } from "./common/access.js";
import type { RepoContext, RepoUse } from "./common/consumer.js";
import { newWebhookSecret, openCredentials, sealCredentials } from "./common/credentials.js";
import { describeFailure } from "./common/failures.js";
import { describeRepo, listUses } from "./describe.js";
import { parseRepoUrl } from "./forges/address.js";
import { createForge } from "./forges/registry.js";
import { toBranchPosition } from "./heads/branches.js";
import { toChange } from "./heads/changes.js";
import { toPullPosition } from "./heads/pulls.js";
import { listBranches } from "./mirror/remote-git.js";
import { storeChanges } from "./store/head-store.js";
import * as store from "./store/repo-store.js";

const DEFAULT_POLL_MS = 30_000;
const MAX_USES_LENGTH = 300;

export async function createRepo(context: RepoContext, user: User, request: CreateRepoRequest, signal: AbortSignal) {
  const { db } = context;
  const { name } = request;
  const pools = request.pools.length > 0 ? [...new Set(request.pools)] : [getDefaultPool(user)];
  // These checks come before the server opens a connection for this user.
  await requirePools(db, user, pools);
  if (await store.selectRepoByName(db, name)) throw nameTakenError(name);
  const place = { forge: toForgeName(request.forge), url: parseRepoUrl(request.url).url };
  const credentials = { token: cleanToken(request.token), webhookSecret: newWebhookSecret() };
  const { remote, heads } = await probe(place, credentials.token, signal);
  const id = newId("repo");
  const pollIntervalMs = request.pollInterval ? Math.round(durationMs(request.pollInterval)) : DEFAULT_POLL_MS;
  return db.transaction(async (tx) => {
    await requirePools(tx, user, pools);
    // `actAsRepo` narrows this token to one place at each use.
    const scope = { kind: "user", origin: "repo", role: "operator", pools: null } as const;
    await insertToken(tx, { ...scope, id, name: `repo/${name}`, secret: newToken("user") });
    const sealed = sealCredentials(await loadCipher(context, tx), id, credentials);
    const row = { ...remote, ...place, id, name, sealed, pollIntervalMs, createdBy: user.name };
    const isNew = await store.insertRepoIfNew(tx, row);
    if (!isNew) throw nameTakenError(name);
    store.storePools(tx, id, pools);
    // What is there already sets nothing off.
    const baseline = heads.map((position) => toChange(position, undefined, []));
    storeChanges(tx, id, 0, baseline);
    audit(tx, user, {
      action: "repo.create",
      subject: name,
      pool: pools,
      detail: `${place.url}, as ${remote.account}`,
    });
    return { repo: await describeRepo(context, tx, user, id), webhookSecret: credentials.webhookSecret };
  });
}

export async function updateRepo(context: RepoContext, user: User, request: UpdateRepoRequest, signal: AbortSignal) {
  const { db, notifier } = context;
  const before = await findRepo(db, user, request.name);
  const { url, remote, token } = await checkNewAccess(context, before, request, signal);
  const webhookSecret = request.newWebhookSecret ? newWebhookSecret() : undefined;
  return db.transaction(async (tx) => {
    const repo = await lockRepoForChange(tx, user, request.name);
    if (repo.url !== before.url || !repo.sealed.equals(before.sealed))
      throw refusal("wrong_state", `repository ${repo.name} was changed meanwhile; try again`);
    const pools = request.pools.length > 0 ? [...new Set(request.pools)] : repo.pools;
    await requirePools(tx, user, pools);
    const stranded = (await listUses(context, tx, repo)).filter(({ pool }) => !pools.includes(pool));
    if (stranded.length > 0) throw inUseError(repo, stranded);
    const cipher = await loadCipher(context, tx);
    const kept = openCredentials(cipher, repo);
    const credentials = { token: token ?? kept.token, webhookSecret: webhookSecret ?? kept.webhookSecret };
    const sealed = token || webhookSecret ? sealCredentials(cipher, repo.id, credentials) : repo.sealed;
    const pollIntervalMs = request.pollInterval ? Math.round(durationMs(request.pollInterval)) : repo.pollIntervalMs;
    store.storeSettings(tx, repo.id, { ...repo, ...remote, url, sealed, pollIntervalMs }, token !== undefined);
    store.storePools(tx, repo.id, pools);
    await store.requestSync(tx, repo.id, "user");
    tx.afterCommit(() => notifier.send("repos"));
    const changes = [
      url !== repo.url && `url ${url}`,
      token && "token",
      request.pools.length > 0 && `pools ${pools.join(" ")}`,
      request.pollInterval && "poll-interval",
      webhookSecret && "webhook secret",
    ];
    const detail = changes.filter(Boolean).join(", ");
    audit(tx, user, { action: "repo.set", subject: repo.name, pool: [...new Set([...repo.pools, ...pools])], detail });
    return { repo: await describeRepo(context, tx, user, repo.id), webhookSecret };
  });
}

export function deleteRepo(context: RepoContext, user: User, name: string): Promise<void> {
  return context.db.transaction(async (tx) => {
    const repo = await lockRepoForChange(tx, user, name);
    const uses = await listUses(context, tx, repo);
    if (uses.length > 0) throw inUseError(repo, uses);
    store.deleteRepoRows(tx, repo.id);
    audit(tx, user, { action: "repo.delete", subject: name, pool: repo.pools, detail: repo.url });
  });
}

export async function askForSync({ db, notifier }: RepoContext, user: User, name: string): Promise<void> {
  await store.requestSync(db, (await findRepo(db, user, name)).id, "user");
  notifier.send("repos");
}

async function checkNewAccess(
  context: RepoContext,
  repo: store.RepoRow,
  request: UpdateRepoRequest,
  signal: AbortSignal,
) {
  const url = request.url === undefined ? repo.url : parseRepoUrl(request.url).url;
  const token = request.token === undefined ? undefined : cleanToken(request.token);
  if (request.url === undefined && !token) return { url };
  // Otherwise whoever may change the URL could read the stored token, by naming a host of their own.
  if (!token && parseRepoUrl(url).site !== parseRepoUrl(repo.url).site)
    throw refusal("invalid", "the stored token is sent to no other forge; give a token with the new URL", "token");
  const used = token ?? openCredentials(await loadCipher(context, context.db), repo).token;
  const { remote } = await probe({ forge: repo.forge, url }, used, signal);
  if (remote.remoteId !== repo.remoteId)
    throw refusal(
      "invalid",
      `${url} is another repository than ${repo.name} was; add it under a name of its own`,
      "url",
    );
  return { url, remote, token };
}

/** Does all that the server will need to, short of changing anything. */
async function probe(place: { forge: ForgeName; url: string }, token: string, signal: AbortSignal) {
  const { url } = place;
  const forge = createForge(place, { token, signal });
  try {
    const remote = await forge.inspect();
    const [branches, pulls] = await Promise.all([listBranches({ url, token, signal }), forge.listOpenPulls()]);
    const heads = [...[...branches].map(toBranchPosition), ...pulls.map((pull) => toPullPosition(pull, "ignored"))];
    return { remote, heads };
  } catch (error) {
    throw refusal("invalid", `the server cannot use ${url}: ${describeFailure(error)}`);
  }
}

/** A token often comes from a file, with a byte order mark or a line's end. No message may repeat it. */
function cleanToken(given: string): string {
  const token = given.trim();
  if (/^[!-~]+$/.test(token)) return token;
  const problem = token ? "has spaces, several lines or characters that are not ASCII" : "is empty";
  throw refusal("invalid", `the forge's token ${problem}; give the access token alone`, "token");
}

function nameTakenError(name: string): Error {
  return refusal("already_exists", `repository ${name} already exists; change it with "muster repo set"`);
}

function inUseError({ name }: store.RepoRow, uses: RepoUse[]): Error {
  const users = truncate(uses.map(({ description }) => description).join(", "), MAX_USES_LENGTH);
  return refusal("wrong_state", `repository ${name} is used by ${users}; disconnect or delete those first`);
}
