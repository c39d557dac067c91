import { expect, it } from "vitest";
import { needsProgram } from "../support/fixtures.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { addRepo, newGitHub } from "../support/repos.js";
import { until } from "../support/until.js";

const FILE = `jobs:
  test:
    input: .
    cache: kept
    run: |
      echo "$MUSTER_JOB_EVENT/$MUSTER_JOB_BRANCH/$MUSTER_JOB_BASE_BRANCH/$MUSTER_JOB_PULL_REQUEST $MUSTER_JOB_COMMIT"
      echo "is $(cat version), was $(cat kept/version 2>/dev/null)"
      mkdir -p kept; cp version kept; env; ls -A
`;

it("runs each commit's own files, with its variables, and keeps a branch's cache from others", async (context) => {
  for (const program of ["git", "bwrap"]) needsProgram(context, program);
  const { lab, server } = await newInProcessServer();
  const [hosted] = await Promise.all([newGitHub(lab), server.agent()]);
  await addRepo({ admin: server.client }, hosted);
  const set = await server.cli("repo trigger infra --file muster.yaml --on push,pull_request".split(" ")).finished;
  expect(set).toMatchObject({ code: 0, stderr: expect.stringMatching(/now runs .*\n.*warning: .* no file/) });

  async function readOutput(commit: string, occasion: string) {
    await server.client.repos.syncRepo({ name: "infra" });
    const { state, url } = await until("the commit has its result", async () => {
      const status = (await hosted.readStatuses(commit))[`muster/muster.yaml/${occasion}`];
      return status.state !== "pending" && status;
    });
    expect(state).toBe("success");
    const [{ id }] = await server.client.listPipelineJobs(url.split("/").at(-1));
    const { stdout } = await server.output(id);
    expect(stdout).not.toContain(hosted.token);
    return stdout.replace(commit, "COMMIT").split("\n").slice(0, 2);
  }

  const first = await hosted.push("main", { "muster.yaml": FILE, version: "1" });
  expect(await readOutput(first, "push/main")).toEqual(["push/main// COMMIT", "is 1, was "]);
  const proposed = await hosted.push("topic", { version: "2" }, { from: "main" });
  expect(await readOutput(proposed, "push/topic")).toEqual(["push/topic// COMMIT", "is 2, was "]);
  // Its trust is the same as that of its branch's push.
  const number = await hosted.openPull("topic");
  expect(await readOutput(proposed, "pull-request")).toEqual([`pull-request//main/${number} COMMIT`, "is 2, was "]);
  const last = await hosted.push("main", { version: "3" });
  expect(await readOutput(last, "push/main")).toEqual(["push/main// COMMIT", "is 3, was 1"]);
  expect((await server.cli(["repo", "triggers"]).finished).stdout).toMatch(
    /^infra +muster.yaml .* succeeded .* pipeline_\w+$/m,
  );
});
