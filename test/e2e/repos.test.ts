import { expect, it } from "vitest";
import { needsProgram } from "../support/fixtures.js";
import { signEvent } from "../support/github.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { newGitHub } from "../support/repos.js";
import { ADMIN_TOKEN } from "../support/server.js";
import { until } from "../support/until.js";

it("connects a repository from the command line, and polls it with no webhook", async (context) => {
  needsProgram(context, "git");
  const { lab, server } = await newInProcessServer();
  const hosted = await newGitHub(lab);
  const muster = (args: string, input = "") =>
    lab.muster(["--url", server.url, "repo", ...args.split(" ")], { env: { MUSTER_TOKEN: ADMIN_TOKEN }, input })
      .finished;

  const added = await muster(`add infra --forge github --url ${hosted.url} --poll-interval 1s`, `${hosted.token}\n`);
  const [, url, secret] = /^URL +(\S+)\nSecret +(\S+)\n$/.exec(added.stdout) ?? [added.stderr];
  expect(added).toMatchObject({ code: 0, stderr: expect.stringContaining("as bot, for pool default") });

  const commit = await hosted.push("topic", { a: "" });
  await hosted.openPull("topic", { title: "Add \u001b[31ma" });
  const read = async () => (await server.client.repos.getRepo({ name: "infra" })).repo;
  await until("the poll has found it", async () => (await read()).pullRequests.length > 0);
  expect((await fetch(url, signEvent(secret, "ping", "{}"))).status).toBe(202);
  const { stdout } = await muster("show infra");
  expect(stdout).toMatch(new RegExp(`1 +not followed +${commit} +main +writer +Add \\\\u001b`));
  expect(stdout).toMatch(/Last event +(just now|\S+ ago)/);

  expect(await muster("allow infra #1")).toMatchObject({ code: 2, stderr: expect.stringContaining("repo show infra") });

  const mistaken = await muster(`set infra ${hosted.token} --new-token`);
  expect(mistaken).toMatchObject({ code: 2, stderr: expect.stringContaining("comes from stdin") });
  expect(mistaken.stderr + lab.logLines.join()).not.toContain(hosted.token);
});
