import { addRepo, newGitHub } from "../test/support/repos.js";
import { until } from "../test/support/until.js";
import type { BenchLab, BenchResult } from "./harness/bench.js";
import { formatRounds } from "./harness/format.js";
import { startServer } from "./harness/muster.js";
import { median, ROUNDS } from "./harness/rounds.js";

const TOUCHED = 3;
const TARGET_MS = 2000;

/** Times a push to a module that 3 of 200 workspaces call, from the forge's event until their plans are queued. */
export async function push(lab: BenchLab): Promise<BenchResult> {
  const [server, hosted] = await Promise.all([startServer(lab), newGitHub(lab)]);
  const { terraform } = server.client;
  const names = Array.from({ length: lab.scaled(200, TOUCHED + 1) }, (_, index) => `w${index}`);
  const files = names.flatMap((name, index) => [
    [`${name}/main.tf`, `module "own" { source = "../modules/${name}" }`],
    [`modules/${name}/main.tf`, `module "base" { source = "../${index < TOUCHED ? "rare" : "common"}" } # ${name}`],
  ]);
  await hosted.push("main", { ...Object.fromEntries(files), "modules/rare/main.tf": "", "modules/common/main.tf": "" });
  const { repo, webhookSecret } = await addRepo({ admin: server.client }, hosted);
  for (const name of names)
    await terraform.createWorkspace({ name, settings: { repo: { name: repo.name }, workingDirectory: name } });
  await hosted.addWebhook(server.url + new URL(repo.webhookUrl, server.url).pathname, webhookSecret);

  const [times, fetches, counts]: number[][] = [[], [], []];
  for (let round = 0; round < ROUNDS; round++) {
    hosted.fetches = 0;
    // The commit is made before the call returns its promise, and only the event is sent afterwards.
    const pushing = hosted.push("main", { "modules/rare/main.tf": `# ${round}` });
    const started = performance.now();
    const commit = await pushing;
    const plans = await until("the push is planned", async () => {
      const own = (await terraform.listPlans({})).plans.filter(({ revision }) => revision?.commit === commit);
      return own.length > 0 && own;
    });
    times.push(performance.now() - started);
    fetches.push(hosted.fetches);
    counts.push(plans.length);
  }
  return {
    lines: [
      `${names.length} workspaces: queued after ${formatRounds(times, "ms")} (target: at most ${TARGET_MS})`,
      `plans of each push: ${counts.join(", ")} (target: ${TOUCHED}); fetches: ${fetches.join(", ")} (target: 1)`,
    ],
    met:
      median(times) <= TARGET_MS && counts.every((count) => count === TOUCHED) && fetches.every((count) => count === 1),
  };
}
