import { pino } from "pino";
import type { Muster } from "../../client/index.js";
import { newId } from "../../model/ids.js";
import { FORGE_BY_NAME } from "../../model/repos.js";
import { insertToken } from "../../server/base/access/store.js";
import { loadCipher } from "../../server/base/secrets/cipher.js";
import { sealCredentials } from "../../server/features/repos/common/credentials.js";
import { storeChanges } from "../../server/features/repos/store/head-store.js";
import { insertRepoIfNew, storePools } from "../../server/features/repos/store/repo-store.js";
import { RepoWorker } from "../../server/features/repos/worker.js";
import { sql } from "../../server/platform/db/sql.js";
import { TestRepository } from "./git.js";
import { GITEA_PASSWORD, type Gitea, startGitea } from "./gitea.js";
import { commitOnRef, newGitHub } from "./github.js";
import type { Lab } from "./lab.js";
import type { Rig } from "./protocol.js";
import { until } from "./until.js";

export { newGitHub };

type GitHub = Awaited<ReturnType<typeof newGitHub>>;

/** A repository on either forge. */
export type Hosted = Omit<GitHub, "state" | "calls" | "fetches" | "headers" | "override">;

export const GITEA_SCOPES = ["read:user", "read:organization", "write:repository", "write:issue"];

/** Starts a Gitea with the accounts that `newGitHub` has. The writer's access comes from a team. */
export async function startForgeGitea(lab: Lab) {
  const gitea = await startGitea(lab);
  for (const name of ["bot", "writer", "outsider"]) await gitea.createUser(name);
  await gitea.createOrganization("acme");
  await gitea.createTeam("acme", "writers", ["writer", "bot"]);
  return gitea;
}

/** A repository like that of `newGitHub`, on a real Gitea, which several may share. */
export async function newGitea(lab: Lab, shared?: Gitea): Promise<Hosted & { gitea: Gitea; path: string }> {
  const gitea = shared ?? (await startForgeGitea(lab));
  const { api } = gitea;
  const name = shared ? `infra-${lab.dir.slice(-6)}` : "infra";
  const path = `/repos/acme/${name}`;
  const work = await TestRepository.create(lab);
  await gitea.createRepository("acme", name);
  await api(`PUT ${path}/collaborators/bot`, { permission: "admin" });
  await api(`PUT ${path}/collaborators/outsider`, { permission: "read" });
  const locate = (fork = false) =>
    `${gitea.url.replace("//", `//${fork ? "outsider" : "writer"}:${GITEA_PASSWORD}@`)}/${fork ? "outsider" : "acme"}/${name}.git`;
  let forking: Promise<unknown> | undefined;
  const sources = new Map<number, string>();

  const hosted: Hosted = {
    forge: "gitea",
    url: `${gitea.url}/acme/${name}`,
    token: await gitea.createToken("bot", GITEA_SCOPES),
    account: "bot",
    work,
    async push(branch, files, { from, fork } = {}) {
      if (fork) forking ??= api(`POST ${path}/forks`, {}, "outsider");
      await forking;
      const ref = `refs/${fork ? "forks" : "heads"}/${branch}`;
      const commit = commitOnRef(work, ref, files, from);
      work.git("push", "--quiet", "--force", locate(fork), `${commit}:refs/heads/${branch}`);
      // Gitea moves a pull request's own ref a moment after the push.
      for (const [number] of [...sources].filter(([, source]) => source === ref))
        await until("the pull request has the commit", async () => {
          const [{ object }] = await api(`GET ${path}/git/refs/pull/${number}/head`);
          return object.sha === commit;
        });
      return commit;
    },
    deleteBranch: (branch) => api(`DELETE ${path}/branches/${branch}`),
    async openPull(source, { fork, author = fork ? "outsider" : "writer", base = "main", title = "A change" } = {}) {
      const request = { head: fork ? `outsider:${source}` : source, base, title };
      const { number } = await until("Gitea knows the branch", () => api(`POST ${path}/pulls`, request, author));
      sources.set(number, `refs/${fork ? "forks" : "heads"}/${source}`);
      return number;
    },
    editPull: (number, changes) => api(`PATCH ${path}/pulls/${number}`, changes),
    async merge(number) {
      await until("Gitea has merged", () =>
        api(`POST ${path}/pulls/${number}/merge`, { Do: "merge" }).then(() => true),
      );
      sources.delete(number);
      const { merge_commit_sha, base } = await api(`GET ${path}/pulls/${number}`);
      work.git("fetch", "--quiet", locate(), `+refs/heads/${base.ref}:refs/heads/${base.ref}`);
      return merge_commit_sha;
    },
    comment: (number, author, body) => api(`POST ${path}/issues/${number}/comments`, { body }, author),
    deleteComment: (id) => api(`DELETE ${path}/issues/comments/${id}`),
    listComments: async (number) =>
      (await api(`GET ${path}/issues/${number}/comments`)).map(({ id, user, body }) => ({
        id,
        author: user.login,
        body,
      })),
    async readStatuses(commit) {
      const { statuses } = await api(`GET ${path}/commits/${commit}/status?limit=50`);
      const toEntry = ({ context, status, description, target_url }) => [
        context,
        { state: status, description, url: target_url },
      ];
      return Object.fromEntries((statuses ?? []).map(toEntry));
    },
    async addWebhook(url, secret) {
      const events = ["push", "delete", "pull_request", "pull_request_comment"];
      await api(`POST ${path}/hooks`, {
        type: "gitea",
        active: true,
        events,
        config: { url, secret, content_type: "json" },
      });
    },
  };
  await hosted.push("main", { "README.md": "Infrastructure\n" });
  await until("Gitea knows that the repository has a commit", async () => !(await api(`GET ${path}`)).empty);
  return { ...hosted, gitea, path };
}

/** Adds it as "infra", and returns `{ repo, webhookSecret }`. */
export function addRepo({ admin }: { admin: Muster }, { forge, url, token }: Hosted, changes = {}) {
  return admin.repos.createRepo({ name: "infra", forge: FORGE_BY_NAME[forge], url, token, ...changes });
}

/** Stores a repository of the pool "default" that no forge has, with a pull request 1, for a test that calls none. */
export async function storeRepo({ context, db, url: site }: Rig, name: string) {
  const [id, commit, url] = [newId("repo"), "1".repeat(40), `${site}/acme/${name}`];
  const sealed = sealCredentials(await loadCipher(context, db), id, { token: "none", webhookSecret: "none" });
  const remote = { forge: "gitea" as const, url, remoteId: "1", account: "bot", defaultBranch: "main" };
  const pull = { number: 1, title: "A change", author: "outsider", url: `${url}/pulls/1`, isFork: true };
  const head = { ref: "refs/pull/1/head", commit, branch: "main", state: "waiting" as const, pull };
  await db.transaction(async (tx) => {
    await insertToken(tx, {
      id,
      secret: id,
      kind: "user",
      origin: "repo",
      name: `repo/${name}`,
      role: "operator",
      pools: null,
    });
    await insertRepoIfNew(tx, { ...remote, id, name, sealed, pollIntervalMs: 86_400_000, createdBy: "admin" });
    storePools(tx, id, ["default"]);
    storeChanges(tx, id, 0, [{ ...head, previousCommit: null, consumers: [] }]);
  });
  return { id, commit };
}

const MAX_PASSES = 50;
const workers = new WeakMap<Rig, RepoWorker>();

export function getWorker(rig: Rig) {
  if (!workers.has(rig)) {
    const stopping = new AbortController();
    const log = pino({ level: "warn" }, { write: (line) => void rig.lab.logLines.push(line) });
    const worker = new RepoWorker(Object.assign(rig.context, { log }), stopping.signal);
    workers.set(rig, worker);
    rig.lab.onClose(() => {
      stopping.abort();
      return worker.settled();
    });
  }
  return workers.get(rig);
}

/** Does all that is due for a rig's repositories, and lets the consumers report, until nothing is left. */
export async function settleRepos(rig: Rig) {
  const worker = getWorker(rig);
  // The consumers report during a pass, and so may make work for the next.
  for (let passes = 0, idlePasses = 0; idlePasses < 2; passes++) {
    if (passes === MAX_PASSES) throw new Error(`work is still due after ${passes} passes`);
    idlePasses = (await worker.dispatchOnce()) ? 0 : idlePasses + 1;
    await worker.settled();
  }
}

/** Polls a rig's repositories now, tries again whatever has failed, and settles them. */
export async function syncRepos(rig: Rig) {
  await rig.db.rows(sql`update repos set sync_at = now()`);
  for (const table of [sql`repo_deliveries`, sql`repo_statuses`, sql`repo_comments`])
    await rig.db.rows(sql`update ${table} set due_at = now() where due_at is not null`);
  await settleRepos(rig);
}
