// The part of GitHub's API that Muster uses. test/types checks each route, request, reply and event here against
// GitHub's published descriptions, though a reply has only the fields that matter.
import type { components, paths } from "@octokit/openapi-types";
import type { components as webhooks } from "@octokit/openapi-webhooks-types";

type Some<Whole> = Whole extends (infer Item)[]
  ? Some<Item>[]
  : Whole extends object
    ? { [Key in keyof Whole]?: Some<Whole[Key]> }
    : Whole;
type Json<Holder> = Holder extends { content: { "application/json": infer Content } } ? Content : never;
type Operation<Path extends keyof paths, Method> = Method extends keyof paths[Path] ? paths[Path][Method] : never;
type Answer<Op> = Op extends { responses: infer All } ? Some<Json<All[keyof All & (200 | 201)]>> : never;
type Call<Op> = {
  path: Op extends { parameters: { path: infer Values } } ? Record<keyof Values, string> : object;
  query: Op extends { parameters: { query?: infer Values } } ? Partial<Record<keyof Values, string>> : object;
  body: Op extends { requestBody?: infer Holder } ? Json<Holder> : never;
};
type Schemas = components["schemas"];
type Events = webhooks["schemas"];

export interface StoredPull {
  number: number;
  title: string;
  author: string;
  source: string;
  isFork: boolean;
  branch: string;
  commit: string;
  isOpen: boolean;
  mergeCommit?: string;
  updatedAt: string;
}

export interface GitHubState {
  id: number;
  /** By account. */
  permissions: Record<string, string>;
  /** What the token may write, of "statuses" and "pulls". */
  writes: string[];
  pulls: StoredPull[];
  comments: { id: number; pull: number; author: string; body: string; createdAt: string; editedAt?: string }[];
  statuses: { commit: string; context: string; state: string; description: string; url: string }[];
  hasCommit(commit: string): boolean;
}

export const ACCOUNT = "bot";

/** Returns the routes, each of which answers with a body, or with the number of an error status. */
export function listRoutes(state: GitHubState) {
  const findPull = (number: string) => state.pulls.find((pull) => pull.number === Number(number));
  const toPull = (pull: StoredPull): Some<Schemas["pull-request-simple"]> & Some<Schemas["pull-request"]> => ({
    number: pull.number,
    title: pull.title,
    state: pull.isOpen ? "open" : "closed",
    user: { login: pull.author },
    updated_at: pull.updatedAt,
    merged_at: pull.mergeCommit ? pull.updatedAt : null,
    merge_commit_sha: pull.mergeCommit ?? null,
    head: { sha: pull.commit, ref: pull.source, repo: { id: pull.isFork ? state.id + 1 : state.id } },
    base: { ref: pull.branch, repo: { id: state.id } },
  });
  const toComment = (comment: GitHubState["comments"][number]): Some<Schemas["issue-comment"]> => ({
    id: comment.id,
    body: comment.body,
    user: { login: comment.author },
    created_at: comment.createdAt,
    updated_at: comment.editedAt ?? comment.createdAt,
  });
  const checkComment = (body: string) => (state.writes.includes("pulls") ? body.length > 65_536 && 422 : 403);

  return [
    route("get", "/user", () => ({ login: ACCOUNT })),
    route("get", "/repos/{owner}/{repo}", () => {
      const permissions = { admin: false, pull: true, push: state.permissions[ACCOUNT] === "write" };
      return { id: state.id, private: true, archived: false, default_branch: "main", permissions };
    }),
    route("get", "/repos/{owner}/{repo}/pulls", ({ query }) =>
      state.pulls
        .filter(({ isOpen }) => isOpen === (query.state === "open"))
        .map(toPull)
        .reverse(),
    ),
    route("post", "/repos/{owner}/{repo}/pulls", ({ body }) =>
      state.writes.includes("pulls") && !body.head ? 422 : 403,
    ),
    route("get", "/repos/{owner}/{repo}/pulls/{pull_number}", ({ path }) => {
      const pull = findPull(path.pull_number);
      return pull ? toPull(pull) : 404;
    }),
    route("get", "/repos/{owner}/{repo}/commits/{commit_sha}/pulls", ({ path }) =>
      state.pulls.filter((pull) => [pull.commit, pull.mergeCommit].includes(path.commit_sha)).map(toPull),
    ),
    route("get", "/repos/{owner}/{repo}/collaborators/{username}/permission", ({ path }) => {
      const permission = state.permissions[path.username];
      return permission ? { permission } : 404;
    }),
    route("get", "/repos/{owner}/{repo}/issues/{issue_number}/comments", ({ path }) =>
      state.comments.filter(({ pull }) => pull === Number(path.issue_number)).map(toComment),
    ),
    route("post", "/repos/{owner}/{repo}/issues/{issue_number}/comments", ({ path, body: { body } }) => {
      const pull = findPull(path.issue_number);
      return checkComment(body) || (pull ? toComment(addComment(state, pull, ACCOUNT, body)) : 404);
    }),
    route("patch", "/repos/{owner}/{repo}/issues/comments/{comment_id}", ({ path, body: { body } }) => {
      const comment = state.comments.find(({ id }) => id === Number(path.comment_id));
      return checkComment(body) || (comment ? toComment(Object.assign(comment, { body, editedAt: formatNow() })) : 404);
    }),
    route("post", "/repos/{owner}/{repo}/statuses/{sha}", ({ path, body }) => {
      const [context, description, url] = [body.context ?? "default", body.description ?? "", body.target_url ?? ""];
      if (!state.writes.includes("statuses")) return 403;
      if (!state.hasCommit(path.sha) || description.length > 140 || /[\u{10000}-\u{10ffff}]/u.test(description))
        return 422;
      state.statuses.push({ commit: path.sha, context, state: body.state, description, url });
      return { state: body.state, context, description };
    }),
  ];
}

let lastCommentId = 0;

export function addComment(state: GitHubState, pull: StoredPull, author: string, body: string) {
  const comment = { id: ++lastCommentId, pull: pull.number, author, body, createdAt: formatNow() };
  state.comments.push(comment);
  pull.updatedAt = formatNow();
  return comment;
}

/** GitHub's times have whole seconds. */
export function formatNow(): string {
  return new Date().toISOString().replace(/\.\d+/, "");
}

export const EVENTS = {
  push: (ref: string, after: string): Some<Events["webhook-push"]> => ({ ref, after }),
  pull_request: ({ number, commit }: StoredPull): Some<Events["webhook-pull-request-synchronize"]> => ({
    action: "synchronize",
    number,
    pull_request: { number, head: { sha: commit } },
  }),
  issue_comment: (number: number, body: string): Some<Events["webhook-issue-comment-created"]> => ({
    action: "created",
    issue: { number },
    comment: { body },
  }),
};

function route<Method extends "get" | "post" | "patch", Path extends keyof paths>(
  method: Method,
  path: Path,
  handle: (call: Call<Operation<Path, Method>>) => Answer<Operation<Path, Method>> | number,
) {
  const pattern = new RegExp(`^${path.replace(/\{(\w+)\}/g, "(?<$1>[^/]+)")}$`);
  return { method: method.toUpperCase(), pattern, handle: handle as (call: object) => unknown };
}
