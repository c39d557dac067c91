// Gitea has modelled its API on GitHub's, so most calls are the same for both. The compiler checks each against
// GitHub's published description, and the tests against a real Gitea.
import type { components, paths } from "@octokit/openapi-types";
import { isCommitHash } from "../../../../model/git/source.js";
import { printable, truncate } from "../../../../model/text.js";
import type { RepoAddress } from "./address.js";
import type { ApiClient, Reply } from "./api-client.js";
import { type Comment, type Forge, ForgeError, isAnswer, type Pull, type RemoteRepo, type Status } from "./forge.js";

type Operation<Path extends keyof paths, Method> = Method extends keyof paths[Path] ? paths[Path][Method] : never;
type Json<Holder> = Holder extends { content: { "application/json": infer Content } } ? Content : never;
type Answer<Op> = Op extends { responses: infer All } ? Json<All[keyof All & (200 | 201)]> : never;
type Body<Op> = Op extends { requestBody?: infer Holder } ? Json<Holder> : never;
type Query<Op> = Op extends { parameters: { query?: infer Values } } ? Values : never;
type PathValues<Op> = Op extends { parameters: { path: infer Values } } ? Omit<Values, "owner" | "repo"> : object;
type Item<List> = List extends (infer Each)[] ? Each : never;

export type PullJson = components["schemas"]["pull-request-simple" | "pull-request"];

export interface Standing extends RemoteRepo {
  isPrivate: boolean;
  isArchived: boolean;
  canPush: boolean;
  isAdmin: boolean;
}

export const NO_COMMIT = "0".repeat(40);

const MAX_TEXT_LENGTH = 200;
const MAX_DESCRIPTION_LENGTH = 140;

export abstract class RestForge implements Forge {
  /** The query that asks for the largest pages. */
  protected abstract readonly pageSize: Record<string, number>;
  /** What the forge calls the pages of pull requests in their URLs. */
  protected abstract readonly pullPages: string;

  constructor(
    protected readonly address: RepoAddress,
    protected readonly api: ApiClient,
  ) {}

  abstract inspect(): Promise<RemoteRepo>;
  abstract findMergedPull(commit: string): Promise<Pull | undefined>;

  async listOpenPulls(): Promise<Pull[]> {
    const pulls = await this.list("/repos/{owner}/{repo}/pulls", {}, { state: "open" }, this.readPull);
    // One that is opened while the pages are read moves another onto the next page.
    return [...new Map(pulls.flatMap((pull) => (pull ? [[pull.number, pull]] : []))).values()];
  }

  async findPull(number: number): Promise<Pull | undefined> {
    const reply = this.get("/repos/{owner}/{repo}/pulls/{pull_number}", { pull_number: number }, this.readPull);
    return (await unlessMissing(reply))?.value;
  }

  async canWrite(username: string): Promise<boolean> {
    if (!username) return false;
    const reply = this.get("/repos/{owner}/{repo}/collaborators/{username}/permission", { username }, (json) =>
      ["write", "admin", "owner"].includes(json.permission),
    );
    return (await unlessMissing(reply))?.value ?? false;
  }

  listComments(pull: number, since?: Date): Promise<Comment[]> {
    const path = "/repos/{owner}/{repo}/issues/{issue_number}/comments";
    // GitHub leaves out the very second that is given.
    const query = since ? { since: new Date(since.getTime() - 1000).toISOString().replace(/\.\d+/, "") } : {};
    return this.list(path, { issue_number: pull }, query, (json) => ({
      id: Number(json.id),
      author: json.user?.login ?? "",
      // Unlike a slice, this does not keep the whole text in memory.
      start: truncate(json.body ?? "", MAX_TEXT_LENGTH),
      createdAt: new Date(json.created_at),
      isEdited: json.updated_at !== json.created_at,
    }));
  }

  createComment(pull: number, body: string): Promise<number> {
    const path = "/repos/{owner}/{repo}/issues/{issue_number}/comments";
    return this.write("post", path, { issue_number: pull }, { body }, ({ id }) => Number(id));
  }

  async updateComment(id: number, body: string): Promise<boolean> {
    const path = "/repos/{owner}/{repo}/issues/comments/{comment_id}";
    return (await unlessMissing(this.write("patch", path, { comment_id: id }, { body }, () => true))) ?? false;
  }

  setStatus(sha: string, { context, state, description, url }: Status): Promise<void> {
    // GitHub refuses a longer description, and a character that takes four bytes.
    const short = truncate(description.replace(/[\u{10000}-\u{10ffff}]/gu, "?"), MAX_DESCRIPTION_LENGTH);
    const body = { context, state, description: short, target_url: url };
    return this.write("post", "/repos/{owner}/{repo}/statuses/{sha}", { sha }, body, () => {});
  }

  protected readAccount(): Promise<Reply<string>> {
    return this.get("/user", {}, ({ login }) => toText(login)).catch((error) => {
      if (!isAnswer(error, 404, 406, 410)) throw error;
      throw new ForgeError("it has no such API; check --forge, and that the URL ends with OWNER/REPO");
    });
  }

  protected async readStanding(account: string): Promise<Standing> {
    const { value } = await this.get("/repos/{owner}/{repo}", {}, (json) => ({
      remoteId: toText(json.id.toString()),
      defaultBranch: toText(json.default_branch),
      isPrivate: json.private,
      isArchived: json.archived,
      canPush: json.permissions?.push ?? false,
      isAdmin: json.permissions?.admin ?? false,
    }));
    if (value.isArchived) throw new ForgeError("it is archived, and so takes no statuses or comments");
    return { ...value, account };
  }

  /** A forge checks the token before the request, so one that cannot succeed shows whether such requests are allowed. */
  protected async requireAllowed(request: Promise<unknown>, lack: string): Promise<void> {
    await request.catch((error) => {
      if (isAnswer(error, 403)) throw new ForgeError(lack);
      if (!isAnswer(error)) throw error;
    });
  }

  protected isFork({ head, base }: PullJson): boolean {
    // A fork that has been deleted leaves no repository.
    return !head.repo || head.repo.id !== base.repo.id;
  }

  /** The commit goes onto git's command line, so a pull request without a proper one is left out. */
  protected readonly readPull = (json: PullJson): Pull | undefined => {
    const { number, head, base } = json;
    if (!Number.isSafeInteger(number) || !isCommitHash(head.sha)) return undefined;
    const ending = json.merged_at ? "merged" : "closed";
    return {
      number,
      title: toText(json.title),
      author: toText(json.user?.login ?? ""),
      url: `${this.address.url}/${this.pullPages}/${number}`,
      isFork: this.isFork(json),
      commit: head.sha.toLowerCase(),
      branch: base.ref,
      state: json.state === "open" ? "open" : ending,
      updatedAt: new Date(json.updated_at).toISOString(),
    };
  };

  protected get<Path extends keyof paths, Value>(
    path: Path,
    values: PathValues<Operation<Path, "get">>,
    read: (json: Answer<Operation<Path, "get">>) => Value,
  ): Promise<Reply<Value>> {
    return this.api.get(this.fill(path, values), read);
  }

  protected list<Path extends keyof paths, Value>(
    path: Path,
    values: PathValues<Operation<Path, "get">>,
    query: Query<Operation<Path, "get">> & object,
    read: (json: Item<Answer<Operation<Path, "get">>>) => Value,
  ): Promise<Value[]> {
    const pairs = Object.entries({ ...query, ...this.pageSize }).map(([name, value]) => `${name}=${value}`);
    return this.api.list(`${this.fill(path, values)}?${pairs.join("&")}`, read);
  }

  protected write<Method extends "post" | "patch", Path extends keyof paths, Value>(
    method: Method,
    path: Path,
    values: PathValues<Operation<Path, Method>>,
    body: Body<Operation<Path, Method>>,
    read: (json: Answer<Operation<Path, Method>>) => Value,
  ): Promise<Value> {
    return this.api.write(method.toUpperCase(), this.fill(path, values), body, read);
  }

  protected fill(path: string, values: object): string {
    const all: Record<string, unknown> = { ...values, owner: this.address.owner, repo: this.address.repo };
    return path.replace(/\{(\w+)\}/g, (_, name: string) => encodeURIComponent(String(all[name])));
  }
}

export async function unlessMissing<Value>(request: Promise<Value>): Promise<Value | undefined> {
  try {
    return await request;
  } catch (error) {
    if (isAnswer(error, 404, 410)) return undefined;
    throw error;
  }
}

/** PostgreSQL takes neither a NUL nor half a surrogate pair. */
function toText(text: string): string {
  return Buffer.from(printable(truncate(text, MAX_TEXT_LENGTH))).toString();
}
