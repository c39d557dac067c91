import { chownSync, copyFileSync, existsSync, linkSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Page } from "playwright-core";
import type { TestContext } from "vitest";
import { makePrivateFolder, NOBODY } from "../../server/platform/db/embedded/account.js";
import { needs, needsProgram } from "./fixtures.js";
import type { Lab } from "./lab.js";
import { until } from "./until.js";

/** Where .ci/run installs it. */
const GITEA = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "muster-forge/bin/gitea");
/** Every user's. */
export const GITEA_PASSWORD = "a-password-for-tests";
export const GITEA_ADMIN = "site-admin";

export type Gitea = Awaited<ReturnType<typeof startGitea>>;

export function needsGitea(context: Pick<TestContext, "skip">) {
  needs(context, existsSync(GITEA), GITEA);
  needsProgram(context, "git");
}

/** Starts a real Gitea on loopback, as a forge and an identity provider. It calls nothing but loopback. */
export async function startGitea(lab: Lab) {
  const [port, folder] = [await lab.port(), lab.path(lab.name("gitea"))];
  const url = `http://127.0.0.1:${port}`;
  launch(lab, folder, port);
  await until("Gitea is ready", async () => (await fetch(`${url}/api/healthz`)).ok);
  // The first to sign up is an admin, which saves running the program again to make one.
  const form = { user_name: GITEA_ADMIN, email: "admin@example.com", password: GITEA_PASSWORD, retype: GITEA_PASSWORD };
  await fetch(`${url}/user/sign_up`, { method: "POST", body: new URLSearchParams(form), redirect: "manual" });

  /** Calls Gitea's API, as in `api("GET /repos/acme/infra")`, and throws unless it succeeds. */
  async function api(route: string, body?: object, user = GITEA_ADMIN) {
    const [method, path] = route.split(" ");
    const headers = { authorization: `Basic ${btoa(`${user}:${GITEA_PASSWORD}`)}`, "content-type": "application/json" };
    const response = await fetch(`${url}/api/v1${path}`, { method, headers, body: body && JSON.stringify(body) });
    const text = await response.text();
    if (!response.ok) throw new Error(`Gitea answered ${route} with ${response.status}: ${text}`);
    return text && JSON.parse(text);
  }

  return {
    url,
    api,
    createUser: (username: string) =>
      api("POST /admin/users", {
        username,
        email: `${username}@example.com`,
        password: GITEA_PASSWORD,
        must_change_password: false,
      }),
    disableUser: (name: string) => api(`PATCH /admin/users/${name}`, { login_name: name, prohibit_login: true }),
    createOrganization: (username: string) => api("POST /orgs", { username }),
    /** Its members are in the group `ORGANIZATION:NAME`, and may write to all of the organization's repositories. */
    async createTeam(organization: string, name: string, members: string[]) {
      const units_map = { "repo.code": "write", "repo.issues": "write", "repo.pulls": "write" };
      const team = await api(`POST /orgs/${organization}/teams`, { name, units_map, includes_all_repositories: true });
      for (const member of members) await api(`PUT /teams/${team.id}/members/${member}`);
      return team;
    },
    createToken: async (user = GITEA_ADMIN, scopes = ["all"]): Promise<string> =>
      (await api(`POST /users/${user}/tokens`, { name: lab.name("token"), scopes }, user)).sha1,
    /** An empty private repository of a user or an organization, whose `clone_url` takes any user's name and password. */
    async createRepository(owner: string, name: string, changes = {}) {
      const wanted = { name, private: true, default_branch: "main", ...changes };
      const created = await api(`POST /admin/users/${owner}/repos`, wanted);
      // Each hook starts Gitea again for every push, and this one only keeps people from pushing to refs/pull.
      rmSync(join(folder, "data/gitea-repositories", owner, `${name}.git/hooks/update`), { force: true });
      return created;
    },
    /** Registers an OpenID Connect client. */
    async createClient(redirectUri: string): Promise<{ id: string; secret: string }> {
      const client = { name: "Muster", redirect_uris: [redirectUri], confidential_client: true };
      const { client_id, client_secret } = await api("POST /user/applications/oauth2", client);
      return { id: client_id, secret: client_secret };
    },
    /** Gitea's forms work without its scripts and styles, which would cost the browser seconds. */
    leaveOutAssets: (page: Page) => page.route(`${url}/assets/**`, (route) => route.fulfill({ body: "" })),
    /** Fills in the pages to which a client has sent someone for the first time. */
    async signInAndAuthorize(page: Page, user: string) {
      await page.locator("#user_name").fill(user);
      await page.locator("#password").fill(GITEA_PASSWORD);
      await page.getByRole("button", { name: "Sign In" }).click();
      await page.locator("#authorize-app").click();
    },
  };
}

function launch(lab: Lab, folder: string, port: number) {
  // Gitea refuses to run as root, and another user may not get into root's cache.
  makePrivateFolder(folder, NOBODY);
  const program = NOBODY.uid ? join(folder, "gitea") : GITEA;
  try {
    if (NOBODY.uid) linkSync(GITEA, program);
  } catch {
    copyFileSync(GITEA, program);
  }
  const config = join(folder, "app.ini");
  writeFileSync(config, buildConfig(port));
  if (NOBODY.uid) chownSync(config, NOBODY.uid, NOBODY.gid);
  const env = { HOME: folder, USER: "nobody" };
  lab.spawn([program, "web", "--work-path", folder, "--config", config], { ...NOBODY, cwd: folder, env });
}

/** An elliptic key and a light hash of passwords save most of the time that it would take to start and to answer. */
function buildConfig(port: number) {
  return `RUN_USER = nobody
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = ${port}
ROOT_URL = http://127.0.0.1:${port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = OFF
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$32
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[cron.update_checker]
ENABLED = false
[webhook]
ALLOWED_HOST_LIST = loopback
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[actions]
ENABLED = false
[i18n]
LANGS = en-US
NAMES = English
[log]
LEVEL = Warn
logger.router.MODE =
[log.console]
STDERR = true
`;
}
