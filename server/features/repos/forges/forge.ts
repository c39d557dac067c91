// What Muster needs of the service that hosts a repository, besides git itself.

export interface Forge {
  /** Checks that the token allows all that the other methods do, and changes nothing. */
  inspect(): Promise<RemoteRepo>;
  listOpenPulls(): Promise<Pull[]>;
  /** Undefined if it has been deleted. */
  findPull(number: number): Promise<Pull | undefined>;
  /** Finds the pull request whose merge has made the commit. */
  findMergedPull(commit: string): Promise<Pull | undefined>;
  /** Whether the account may push to the repository. */
  canWrite(account: string): Promise<boolean>;
  /** Oldest first. Those that have not changed since that time are left out. */
  listComments(pull: number, since?: Date): Promise<Comment[]>;
  /** Returns its ID. */
  createComment(pull: number, body: string): Promise<number>;
  /** Returns false if it has been deleted. */
  updateComment(id: number, body: string): Promise<boolean>;
  setStatus(commit: string, status: Status): Promise<void>;
}

export interface RemoteRepo {
  remoteId: string;
  /** Whose the token is. */
  account: string;
  defaultBranch: string;
}

export interface Pull {
  number: number;
  title: string;
  author: string;
  url: string;
  /** Its commits were not pushed to a branch of the repository itself. */
  isFork: boolean;
  commit: string;
  /** The branch that it is to be merged into. */
  branch: string;
  state: "open" | "closed" | "merged";
  /** Changes with each new comment too, but only to the second. */
  updatedAt: string;
}

export interface Comment {
  id: number;
  author: string;
  /** The first 200 characters of its text. */
  start: string;
  createdAt: Date;
  isEdited: boolean;
}

export interface Status {
  context: string;
  state: "pending" | "success" | "failure" | "error";
  description: string;
  url: string;
}

/** Its message has neither the token nor any text that the host has sent, which may be one that users cannot reach. */
export class ForgeError extends Error {
  /** `status` is undefined if there was no usable answer. */
  constructor(
    message: string,
    readonly status?: number,
  ) {
    super(message);
  }
}

export class RateLimitError extends ForgeError {
  constructor(readonly until: Date) {
    super(`the token has reached the forge's rate limit, so the server waits until ${until.toISOString()}`);
  }
}

/** Whether the forge has answered, with one of these statuses if any are given. */
export function isAnswer(error: unknown, ...statuses: number[]): boolean {
  if (!(error instanceof ForgeError) || error.status === undefined) return false;
  return statuses.length === 0 || statuses.includes(error.status);
}
