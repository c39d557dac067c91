import { isClearText } from "../../../../model/network.js";
import { refusal } from "../../../../model/refusal.js";
import { isLinkLocal } from "../../../platform/network/link-local.js";

export interface RepoAddress {
  /** The repository's page. */
  url: string;
  /** The forge's own page, which may have a path. */
  site: string;
  owner: string;
  repo: string;
}

const PATH = /^((?:\/[\w.~-]+)*)\/([\w.-]+)\/([\w.-]+?)(?:\.git)?\/*$/;

/** No message repeats the text, since one that is refused may hold a password. */
export function parseRepoUrl(text: string): RepoAddress {
  const refuse = (problem: string) => refusal("invalid", problem, "url");
  const given = URL.canParse(text.trim()) ? new URL(text.trim()) : undefined;
  const [, prefix, owner, repo] = PATH.exec(given?.pathname ?? "") ?? [];
  if (!given || !/^https?:$/.test(given.protocol) || !owner || !repo)
    throw refuse("a repository's URL is that of its page, as in https://github.com/OWNER/REPO");
  if (given.username || given.password)
    throw refuse("a repository's URL is stored and shown, so it must hold no login; give the token apart from it");
  if (isLinkLocal(given.hostname.replace(/^\[|\]$/g, "")))
    throw refuse(`${given.hostname} is a link-local address, which a repository may not have; use another`);
  if (isClearText(given.href)) throw refuse("the token would cross the network in clear; use an https URL");
  const site = given.origin.replace("//www.github.com", "//github.com") + prefix;
  return { url: `${site}/${owner}/${repo}`, site, owner, repo };
}
