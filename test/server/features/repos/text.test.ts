import { expect, it } from "vitest";
import { parseRepoUrl } from "../../../../server/features/repos/forges/address.js";
import { locateGitHubApi } from "../../../../server/features/repos/forges/github.js";
import { toCodeSpan } from "../../../../server/features/repos/reports/markdown.js";

it.each([
  ["https://github.com/acme/infra", "https://github.com/acme/infra", "https://api.github.com"],
  ["HTTPS://WWW.GitHub.com/acme/my.infra.git/", "https://github.com/acme/my.infra", "https://api.github.com"],
  ["https://acme.ghe.com/acme/infra?tab=readme#top", "https://acme.ghe.com/acme/infra", "https://api.acme.ghe.com"],
  ["https://git.example:8443/acme/infra", "https://git.example:8443/acme/infra", "https://git.example:8443/api/v3"],
])("reads %s", (text, url, api) => {
  const address = parseRepoUrl(text);
  expect([address.url, locateGitHubApi(address.site)]).toEqual([url, api]);
});

it("finds a forge under a path", () => {
  const address = { site: "https://example.com/git", owner: "acme", repo: "infra" };
  expect(parseRepoUrl("https://example.com/git/acme/infra")).toMatchObject(address);
});

it.each([
  ["git@github.com:acme/infra.git", "that of its page"],
  ["ssh://git@github.com/acme/infra", "that of its page"],
  ["https://github.com/acme", "that of its page"],
  ["https://ana:hunter2@github.com/acme/infra", "must hold no login"],
  ["http://git.example/acme/infra", "in clear"],
  ["https://[fe80::1]/acme/infra", "link-local"],
])("refuses %s", (text, cause) => {
  expect(() => parseRepoUrl(text)).toThrow(cause);
  expect(() => parseRepoUrl(text)).not.toThrow("hunter2");
});

it.each(["@acme/everyone", "` <img src=x> `", "a\n\n# Approved", "a | b", "``", "", "x".repeat(10_000)])(
  "keeps text %# within one span of code, with no mention",
  (text) => {
    expect(toCodeSpan(text)).toMatch(/^`[^`|\n\r]{1,201}`$|^`` (?!.*``.* ``$)[^|\n\r]+ ``$/);
    expect(toCodeSpan(text)).not.toMatch(/@\w/);
  },
);

it("keeps a text's own backticks", () => {
  expect(toCodeSpan("did you mean `run`")).toBe("`` did you mean `run` ``");
  expect(toCodeSpan("`` <b> ``")).toBe("`` ` <b> ` ``");
});
