import { addRepo, newGitHub } from "../../support/repos.js";
import type { TestServer } from "../../support/server.js";
import { until } from "../../support/until.js";

/** Connects the repository "infra", with a trigger, and a pull request from a fork that waits for a go-ahead. */
export async function addRepository({ client, lab }: TestServer) {
  const hosted = await newGitHub(lab);
  await hosted.push("main", { "muster.yaml": "jobs:\n  check: {run: make check}\n" });
  await addRepo({ admin: client }, hosted, { pools: ["ci", "infra"] });
  const settings = { file: "muster.yaml", onPush: true, onPullRequest: true, pools: ["ci"] };
  await client.triggers.setTrigger({ repo: "infra", name: "checks", settings });
  await hosted.push("cache", { "cache.tf": "" }, { fork: true });
  await hosted.openPull("cache", { fork: true, title: "Add a cache in front of the search" });
  await client.repos.syncRepo({ name: "infra" });
  await until(
    "the pull request waits",
    async () => (await client.repos.getRepo({ name: "infra" })).repo.waitingPullRequests,
  );
}
