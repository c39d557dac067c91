import { refusal } from "../refusal.js";
import { printable, truncate } from "../text.js";

export interface GitFailure {
  /** The host wants other credentials. Forges answer so for a repository that does not exist, too. */
  isDenied: boolean;
  cause: string;
}

/** The field that a refusal names if the server cannot read a repository, though others may be able to. */
export const UNREADABLE_REPOSITORY = "git.url";

const DENIED = /could not read (Username|Password)|Authentication failed|Permission denied \(|returned error: 40[13]/;
// These lines only repeat the cause, or advise someone who runs git by hand.
const NOISE =
  /^(remote:|warning:|hint:|@|Please make sure|and the repository exists|fatal: Could not read from remote)/;
const MAX_CAUSE_LENGTH = 250;

export function createUnreadableError({ url }: { url: string }, cause: string): Error {
  return refusal("invalid", `the server cannot read ${url}: ${cause}`, UNREADABLE_REPOSITORY);
}

/** Reads the stderr of a git that ran with LC_ALL=C. */
export function explainGitFailure(stderr: string, secret: string): GitFailure {
  if (DENIED.test(stderr)) {
    const cause = secret
      ? `it does not exist, or secret ${secret} has no access to it`
      : "it does not exist, or is private; name a secret with a token or an ssh key in --git-secret";
    return { isDenied: true, cause };
  }
  const lines = stderr.split(/[\r\n]+/).filter((line) => line.trim() !== "" && !NOISE.test(line));
  const words = lines.slice(-2).map((line) => line.replace(/^(fatal|error): (unable to access '.*?': )?/, ""));
  return { isDenied: false, cause: truncate(printable(words.join("; ")), MAX_CAUSE_LENGTH) || "git gave no reason" };
}
