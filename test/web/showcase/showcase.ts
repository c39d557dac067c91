import { connect, type JobInit, WebhookEvent, When } from "../../../client/index.js";

import { countEnded } from "../../../model/batches.js";
import { type RoleName, toRole } from "../../../model/roles.js";
import type { Lab } from "../../support/lab.js";
import { query } from "../../support/postgres.js";
import { TestServer } from "../../support/server.js";
import { until } from "../../support/until.js";
import { startFleet } from "./fleet.js";
import { planInfrastructure } from "./infrastructure.js";
import { startMachines, writeProvider } from "./machines.js";
import { inventPast } from "./past.js";
import { addStaff } from "./people.js";
import { addRepository } from "./repository.js";

export type Showcase = Awaited<ReturnType<typeof startShowcase>>;

const EARLIER = ["lint", "typecheck", "unit tests", "docker image", "docs preview", "licence scan", "e2e checkout"];
const SHARDS = 48;
const SHARDS_DONE = 38;

/** A server that looks like a team's on a busy day, under a base path, with the address of each of its pages. */
export async function startShowcase(lab: Lab, databaseUrl: string) {
  const server = await TestServer.create(lab, {
    databaseUrl,
    heartbeatMs: 2000,
    agentTimeoutMs: 3_600_000,
    flags: ["--base-path=/muster", `--providers-dir=${writeProvider(lab)}`],
  });
  const { client } = server;
  const pools = { ci: "Builds and tests", gpu: "Training machines", infra: "Plans and applies, inside the VPC" };
  for (const [name, description] of Object.entries(pools)) await client.pools.createPool({ name, description });
  await client.pools.updatePool({ name: "ci", maxPerUser: 40, maxPriority: 10 });
  const user = async (name: string, role: RoleName) => {
    const { secret } = await client.tokens.createToken({
      name,
      scope: { case: "user", value: { role: toRole(role) } },
    });
    const muster = connect({ url: server.url, token: secret });
    lab.onClose(muster.close);
    return { secret, muster };
  };
  const [admin, operator, planner, viewer] = [
    await user("platform", "admin"),
    await user("github-actions", "operator"),
    await user("pull-requests", "planner"),
    await user("wallboard", "viewer"),
  ];

  const [[agent], plans] = await Promise.all([startFleet(server, fateOf), planInfrastructure(server, planner.muster)]);
  const ids = await submitJobs(server, operator.muster);
  await addSettings(admin.muster);
  await addRepository(server);
  const developer = await addStaff(server);
  await query(
    databaseUrl,
    "update schedules set next_tick_at = date_trunc('hour', now()) where name = 'nightly-backup'",
  );
  await startMachines(server);
  await until("all that has ended is counted", async () => {
    const counted = "select sum(succeeded) from activity where span_seconds = (select min(span_seconds) from activity)";
    return (await query(databaseUrl, `select from jobs where state = 'succeeded' having count(*) = (${counted})`))
      .length;
  });
  await inventPast(databaseUrl);

  const lists = [
    "jobs",
    "pipelines",
    "agents",
    "pools",
    "machines",
    "workspaces",
    "plans",
    "variable-sets",
    "schedules",
    "repos",
    "secrets",
    "people",
    "teams",
    "tokens",
    "trust-rules",
    "webhooks",
    "audit",
  ];
  const pages = {
    overview: "./",
    ...Object.fromEntries(lists.map((name) => [name, name])),
    run: "jobs/new",
    "job-failed": `jobs/${ids.failed}`,
    "job-waiting": `jobs/${ids.stuck}`,
    batch: `jobs/${ids.batch}`,
    pipeline: `pipelines/${ids.pipeline}`,
    agent: `agents/${agent.id}`,
    schedule: "schedules/nightly-backup",
    workspace: "workspaces/storefront-prod",
    "variable-set": "variable-sets/storefront",
    "variable-set-settings": "variable-sets/storefront/settings",
    "workspace-settings": "workspaces/dns/settings",
    repo: "repos/infra",
    person: "people/emil",
    plan: `plans/${plans.production}`,
  };
  return {
    server,
    url: `${server.url}/muster`,
    pages,
    plans,
    ids,
    tokens: { admin: admin.secret, planner: planner.secret, viewer: viewer.secret, developer },
  };
}

function fateOf(name: string, index: number) {
  if (name === "test") return index >= SHARDS_DONE ? undefined : Number(index === 9 || index === 27);
  if (/^(train|backup)/.test(name)) return undefined;
  return Number(name === "e2e checkout (main)" || name === "audit");
}

async function submitJobs(server: TestServer, muster: ReturnType<typeof connect>) {
  const job = (name: string, line: string, more: Partial<JobInit> = {}) =>
    ({
      name,
      pool: "ci",
      kind: { case: "command", value: { argv: line.split(" ") } },
      resources: { cpu: 2, memory: 2 ** 32 },
      ...more,
    }) as JobInit;
  const earlier = await muster.submitAll(
    ["fix/tax", "feat/search", "main"].flatMap((branch) =>
      EARLIER.map((name) =>
        job(`${name} (${branch})`, "npm test", { env: { BRANCH: branch }, artifacts: ["reports/**"] }),
      ),
    ),
  );
  for (const { id } of earlier) await server.ended(id);
  const ci = [
    job("build", "make dist"),
    job("lint", "make lint"),
    job("test", "make test", { needs: ["build"], batch: { count: SHARDS } }),
    job("package", "make image", { needs: ["build"] }),
    job("publish", "make publish", { needs: ["test", "package", "lint"] }),
    job("smoke test", "make smoke", { needs: ["publish"] }),
    job("preview", "make preview", { needs: ["package"], approve: true }),
    job("audit", "npm audit", { allowFailure: true }),
    job("clean up", "make clean", { needs: ["build"], when: When.FAILURE }),
  ];
  const [, , batch] = await muster.submitAll(ci, { pipeline: { name: "storefront (main)" } });
  const [, , stuck] = await muster.submitAll([
    job("backup orders", "pg_dump orders", { pool: "default", require: { os: "linux" } }),
    job("train ranker", "python train.py --epochs 40", { pool: "gpu", resources: { gpu: 4 } }),
    job("train embeddings", "python embed.py", { pool: "gpu", resources: { gpu: 8 } }),
  ]);
  await until("most shards have ended", async () => {
    const { members } = await server.job(batch.id);
    return members && countEnded(members) === SHARDS_DONE && members.running === SHARDS - SHARDS_DONE;
  });
  return { failed: earlier.at(-1)?.id, batch: batch.id, pipeline: batch.pipelineId, stuck: stuck.id };
}

async function addSettings({ secrets, schedules, webhooks, fleet, terraform }: ReturnType<typeof connect>) {
  for (const [pool, name] of [
    ["ci", "NPM_TOKEN"],
    ["ci", "SIGNING_KEY"],
    ["infra", "CLOUDFLARE_API_TOKEN"],
  ])
    await secrets.setSecret({ pool, name, value: Buffer.from("not-a-real-secret") });
  for (const [name, cron] of [
    ["nightly-backup", "0 3 * * *"],
    ["prune-images", "@weekly"],
    ["renew-certificates", "30 4 1 * *"],
  ])
    await schedules.createSchedule({
      name,
      cron,
      timezone: "Europe/Berlin",
      jobs: [{ kind: { case: "command", value: { argv: [name] } } }],
    });
  await schedules.pauseSchedule({ name: "prune-images" });
  await terraform.createWorkspace({
    name: "dns",
    settings: {
      pool: "infra",
      requireApproval: true,
      tags: ["team=platform"],
      engine: {
        version: "~> 1.9",
        variables: { domain: "example.com", records: '[\n  "www",\n  "shop",\n]' },
        hclVariables: ["records"],
      },
      secrets: [{ variable: "CLOUDFLARE_API_TOKEN", name: "CLOUDFLARE_API_TOKEN" }],
      shareStateWith: ["storefront-prod"],
    },
  });
  await fleet.pauseAgent({ id: "mac-mini" });
  await webhooks.createWebhook({
    url: "http://127.0.0.1:1/hook",
    pool: "gpu",
    events: [WebhookEvent.FAILED, WebhookEvent.LOST],
  });
}
