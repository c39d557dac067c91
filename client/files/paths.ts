import { getErrorCode, getErrorMessage } from "../../model/errors.js";
import { printable } from "../../model/text.js";

/**
 * A path with one character for each byte. A name on disk need not be UTF-8, and would not survive being decoded.
 * Node's string functions for paths work on these too.
 */
export type RawPath = string;

export function toRawPath(text: string): RawPath {
  return Buffer.from(text).toString("latin1");
}

export function toPathBuffer(path: RawPath): Buffer {
  return Buffer.from(path, "latin1");
}

export function decodePath(path: RawPath): string {
  return toPathBuffer(path).toString();
}

/** Quotes a path for a message. A long one loses its start, since the end says the most. */
export function quotePath(path: RawPath): string {
  const text = decodePath(path);
  return `"${printable(text.length > 200 ? `…${text.slice(-200)}` : text)}"`;
}

/** Returns a system error's description, without the call and the path that Node adds. */
export function describeSystemError(error: unknown): string {
  const words = /^E[A-Z]+: ([^,]+),/.exec(getErrorMessage(error))?.[1];
  return getErrorCode(error) && words ? words : getErrorMessage(error);
}

/** Matches in any letter case, since a Mac would take `.GIT` for the repository, and run the hooks in it. */
export function isGit(name: RawPath): boolean {
  return name.toLowerCase() === ".git";
}
