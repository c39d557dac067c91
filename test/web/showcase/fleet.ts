import { openConnection } from "../../../client/connection/transport.js";
import { LogStream } from "../../../client/index.js";
import { pause } from "../../../model/waiting.js";
import { OrderKind } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { PuppetAgent } from "../../support/protocol.js";
import type { TestServer } from "../../support/server.js";

const GiB = 2 ** 30;
const LINUX = { os: "linux", arch: "x64" };
const SMALL = { concurrency: 4, resources: { cpu: 8, memory: 32 * GiB } };
const AGENTS = [
  { pool: "ci", name: "build-01", ...SMALL, labels: { ...LINUX, region: "eu-west" } },
  { pool: "ci", name: "build-02", ...SMALL, labels: { ...LINUX, region: "eu-west" } },
  { pool: "ci", name: "build-03", ...SMALL, labels: { ...LINUX, region: "us-east" } },
  { pool: "gpu", name: "trainer-a", concurrency: 2, resources: { cpu: 32, memory: 256 * GiB, gpu: 4 }, labels: LINUX },
  { pool: "default", name: "ops-01", ...SMALL, labels: LINUX },
  { pool: "default", name: "mac-mini", ...SMALL, concurrency: 2, labels: { os: "darwin", arch: "arm64" } },
];

const SUITES = ["api/orders", "api/payments", "auth/session", "cart/pricing", "search/ranking", "web/checkout"];
const PASSING = [
  "\x1b[2m$ npm test\x1b[0m\n\n\x1b[1;46m RUN \x1b[0m storefront\n\n",
  "fetching fixtures  12%\rfetching fixtures 100%\n",
  ...SUITES.map(
    (suite, n) =>
      ` \x1b[32m✓\x1b[0m test/${suite}.test.ts \x1b[2m(${11 + 7 * n} tests)\x1b[0m \x1b[33m${340 + 91 * n}ms\x1b[0m\n`,
  ),
].join("");
const FAILING = `${PASSING} \x1b[31m✗ test/cart/tax.test.ts > rounds each line\x1b[0m\n   expected \x1b[32m19.99\x1b[0m, got \x1b[31m20.00\x1b[0m\n\n Tests  \x1b[1;31m1 failed\x1b[0m | \x1b[32m171 passed\x1b[0m\n`;

function toOutcome(code: number) {
  return { result: { case: "exit", value: { code } }, usage: { cpuSeconds: 83.4, peakMemoryBytes: 1_480_000_000n } };
}

/** Agents that run nothing. `fate` gives each job's exit code, or nothing for one that is to go on running. */
export async function startFleet(server: TestServer, fate: (name: string, index: number) => number | undefined) {
  const link = {
    schedule: async () => {},
    transportFor(token: string) {
      const connection = openConnection({ url: server.url, token });
      server.lab.onClose(connection.close);
      return connection.transport;
    },
  };
  const enlist = async ({ pool, ...claim }: (typeof AGENTS)[number]) => {
    const { id, secret } = await server.poolToken(pool);
    const agent = new PuppetAgent(link, secret, id, claim);
    await agent.register();
    return agent;
  };
  const busy = new Set<PuppetAgent>();
  const stop = new AbortController();
  server.lab.onClose(() => stop.abort());

  async function work(agent: PuppetAgent) {
    const { orders } = await agent.heartbeat({ condition: { busy: busy.has(agent) } });
    const allocations = orders.flatMap(({ kind, allocation }) =>
      kind === OrderKind.ALLOCATED && allocation ? [allocation] : [],
    );
    if (allocations.length > 0) await agent.rpc.startJobs({ session: agent.session, allocations });
    for (const allocation of allocations) {
      const { name, member } = await server.job(allocation.jobId);
      const code = fate(name, member?.index ?? 0);
      const value = Buffer.from(code ? FAILING : PASSING);
      await agent.append(allocation, 0, [{ stream: LogStream.STDOUT, content: { case: "data", value } }]);
      if (code === undefined) busy.add(agent);
      else await agent.finish(allocation, toOutcome(code), { position: value.length, logEnd: value.length });
    }
    await pause(allocations.length > 0 ? 20 : 250, stop.signal);
  }

  // This one never sends a heartbeat.
  const silent = await enlist({ ...AGENTS[2], name: "build-04" });
  await server.client.fleet.pauseAgent({ id: silent.id });
  const agents = await Promise.all(AGENTS.map(enlist));
  for (const agent of agents) {
    void (async () => {
      // The server is killed first when the lab closes.
      while (!stop.signal.aborted) await work(agent).catch(() => pause(250, stop.signal));
    })();
  }
  return agents;
}
