import { createHash, createHmac } from "node:crypto";
import type { IncomingMessage, ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { TestRepository } from "./git.js";
import { ACCOUNT, addComment, EVENTS, formatNow, type GitHubState, listRoutes } from "./github-api.js";
import type { Lab } from "./lab.js";

export interface PushOptions {
  /** Where a new branch starts. With it, an existing one is reset. Defaults to main. */
  from?: string;
  /** The branch is in the outsider's fork. */
  fork?: boolean;
}

export interface PullOptions {
  fork?: boolean;
  /** Defaults to "outsider" for a fork, and otherwise to "writer". */
  author?: string;
  base?: string;
  title?: string;
}

/** Commits on a local ref, and returns the hash. A file whose content is null is deleted. */
export function commitOnRef(work: TestRepository, ref: string, files: Record<string, string | null>, from?: string) {
  const find = (name: string) => work.git("for-each-ref", "--format=%(objectname)", name);
  const start = from ?? (find(ref) || find("refs/heads/main"));
  if (start) work.git("checkout", "--quiet", "--detach", start);
  const entries = Object.entries(files);
  for (const [path, content] of entries) if (content === null) work.git("rm", "--quiet", path);
  const commit = work.commit(Object.fromEntries(entries.filter(([, content]) => content !== null)));
  if (!start) work.git("checkout", "--quiet", "--detach");
  work.git("update-ref", ref, commit);
  return commit;
}

export function signEvent(secret: string, type: string, body: string) {
  const signature = `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  const headers = { "content-type": "application/json", "x-github-event": type, "x-hub-signature-256": signature };
  return { method: "POST", headers, body };
}

/**
 * A stand-in for a GitHub Enterprise Server on loopback, with one real repository that has a README on main. The
 * account "writer" may push to it, and "outsider" may only read it.
 */
export async function newGitHub(lab: Lab) {
  const work = await TestRepository.create(lab);
  const { origin } = new URL(work.url);
  const token = `ghp_${lab.name("hunter2")}`;
  let commits = "";
  const state: GitHubState = {
    id: 7,
    permissions: { [ACCOUNT]: "write", writer: "write", outsider: "read" },
    writes: ["statuses", "pulls"],
    pulls: [],
    comments: [],
    statuses: [],
    hasCommit: (commit) => {
      if (!commits.includes(commit)) commits = work.git("rev-list", "--all");
      return commits.includes(commit);
    },
  };
  const routes = listRoutes(state);
  const getPull = (number: number) => state.pulls[number - 1];
  const toRef = (branch: string, fork = false) => `refs/${fork ? "forks" : "heads"}/${branch}`;
  let webhook: { url: string; secret: string } | undefined;
  const announce = (type: keyof typeof EVENTS, event: object) =>
    webhook && fetch(webhook.url, signEvent(webhook.secret, type, JSON.stringify(event)));

  async function serveApi(request: IncomingMessage, response: ServerResponse, url: URL) {
    const answer = (status: number, body: unknown, headers = {}) => {
      github.calls.push(`${request.method} ${url.pathname.replace(/^.*?infra/, "")} ${status}`);
      response.writeHead(status, { ...github.headers, ...headers }).end(status === 304 ? "" : JSON.stringify(body));
    };
    const content = await text(request);
    if (request.headers.authorization !== `Bearer ${github.token}`) return answer(401, { message: "Bad credentials" });
    const path = url.pathname.replace("/api/v3", "");
    const found = routes.find(({ method, pattern }) => method === request.method && pattern.test(path));
    const values = found?.pattern.exec(path)?.groups ?? {};
    if (!found || (values.repo && !github.url.endsWith(`/${values.owner}/${values.repo}`))) return answer(404, {});
    const query = Object.fromEntries(url.searchParams);
    const result = found.handle({ path: values, query, body: content && JSON.parse(content) });
    if (typeof result === "number") return answer(result, { message: "Refused" });
    if (request.method !== "GET") return answer(request.method === "POST" ? 201 : 200, result);
    const [size, page] = [Math.min(Number(query.per_page ?? 30), 100), Number(query.page ?? 1)];
    const body = Array.isArray(result) ? result.slice((page - 1) * size, page * size) : result;
    const hasMore = Array.isArray(result) && result.length > page * size;
    const etag = `W/"${createHash("sha256").update(JSON.stringify(body)).digest("hex")}"`;
    const link = hasMore && { link: `<${origin}/elsewhere?page=${page + 1}>; rel="next"` };
    answer(request.headers["if-none-match"] === etag ? 304 : 200, body, { etag, ...link });
  }

  const github = {
    forge: "github" as "github" | "gitea",
    url: `${origin}/acme/infra`,
    token,
    account: ACCOUNT,
    work,
    state,
    /** Each call of the API so far, as in "GET /pulls 304". */
    calls: [] as string[],
    /** How often git has asked for objects. */
    fetches: 0,
    /** Added to each of the API's answers. */
    headers: {} as Record<string, string>,
    /** If set, it sees each request first, and returns true if it has dealt with it. */
    override: undefined as ((request: IncomingMessage, response: ServerResponse) => unknown) | undefined,

    async push(branch: string, files: Record<string, string | null>, { from, fork = false }: PushOptions = {}) {
      const commit = commitOnRef(work, toRef(branch, fork), files, from);
      if (!fork) await announce("push", EVENTS.push(toRef(branch), commit));
      for (const pull of state.pulls.filter((each) => each.isOpen && each.source === branch && each.isFork === fork)) {
        Object.assign(pull, { commit, updatedAt: formatNow() });
        work.git("update-ref", `refs/pull/${pull.number}/head`, commit);
        await announce("pull_request", EVENTS.pull_request(pull));
      }
      return commit;
    },
    async deleteBranch(branch: string) {
      work.git("update-ref", "-d", toRef(branch));
    },
    async openPull(source: string, { fork = false, author, base = "main", title = "A change" }: PullOptions = {}) {
      const [number, commit] = [state.pulls.length + 1, work.git("rev-parse", toRef(source, fork))];
      author ??= fork ? "outsider" : "writer";
      const pull = { number, title, author, source, isFork: fork, branch: base, commit, isOpen: true };
      state.pulls.push({ ...pull, updatedAt: formatNow() });
      work.git("update-ref", `refs/pull/${number}/head`, commit);
      await announce("pull_request", EVENTS.pull_request(getPull(number)));
      return number;
    },
    async editPull(number: number, { base, title, state: wanted }: { base?: string; title?: string; state?: string }) {
      const pull = getPull(number);
      const isOpen = wanted ? wanted === "open" : pull.isOpen;
      Object.assign(pull, { branch: base ?? pull.branch, title: title ?? pull.title, isOpen, updatedAt: formatNow() });
      await announce("pull_request", EVENTS.pull_request(pull));
    },
    /** Returns the merge commit. */
    async merge(number: number): Promise<string> {
      const pull = getPull(number);
      work.git("checkout", "--quiet", "--detach", toRef(pull.branch));
      work.git("merge", "--quiet", "--no-ff", `--message=Merge pull request #${number}`, pull.commit);
      const commit = work.git("rev-parse", "HEAD");
      work.git("update-ref", toRef(pull.branch), commit);
      Object.assign(pull, { isOpen: false, mergeCommit: commit, updatedAt: formatNow() });
      await announce("push", EVENTS.push(toRef(pull.branch), commit));
      return commit;
    },
    async comment(number: number, author: string, body: string) {
      addComment(state, getPull(number), author, body);
      await announce("issue_comment", EVENTS.issue_comment(number, body));
    },
    async deleteComment(id: number) {
      state.comments = state.comments.filter((comment) => comment.id !== id);
    },
    listComments: async (number: number) =>
      state.comments.filter(({ pull }) => pull === number).map(({ id, author, body }) => ({ id, author, body })),
    /** The latest status of each context. */
    readStatuses: async (
      commit: string,
    ): Promise<Record<string, { state: string; description: string; url: string }>> =>
      Object.fromEntries(
        state.statuses
          .filter((status) => status.commit === commit)
          .map(({ context, state, description, url }) => [context, { state, description, url }]),
      ),
    async addWebhook(url: string, secret: string) {
      webhook = { url, secret };
    },
  };

  work.intercept = async (request, response) => {
    if (await github.override?.(request, response)) return true;
    const url = new URL(request.url ?? "", origin);
    if (url.pathname.startsWith("/api/")) return serveApi(request, response, url).then(() => true);
    work.login = `x-access-token:${github.token}`;
    request.url = request.url?.replace(`${new URL(github.url).pathname}.git/`, "/project.git/");
    // Only the last request of a fetch is answered with a pack.
    const end = response.end.bind(response);
    response.end = ((body) => {
      if (body?.includes("packfile\n")) github.fetches++;
      return end(body);
    }) as typeof response.end;
    return false;
  };
  await github.push("main", { "README.md": "Infrastructure\n" });
  return github;
}
