import { setTimeout } from "node:timers/promises";
import type { Bench, Result } from "./harness/bench.js";
import { postmasterOf, startMuster } from "./harness/muster.js";
import { mapValues, median, ROUNDS } from "./harness/rounds.js";
import { familyOf, type Memory, memoryOf } from "./harness/usage.js";
import { figure, withRounds } from "./harness/wording.js";
import { nomad } from "./peers/start.js";

const IDLE_MS = 15_000;
const TARGET_MIB = 130;
const [SERVER, AGENT] = ["Muster server", "Muster agent and supervisor"];

/** The memory of new processes that have run one job and then stood idle. */
export async function idleMemory(lab: Bench): Promise<Result> {
  const rounds: Record<string, Memory>[] = [];
  while (rounds.length < ROUNDS) rounds.push(await lab.apart(measure));
  const of = (name: string, measure: keyof Memory) => rounds.map((round) => round[name][measure]);
  const rss = mapValues(rounds[0], (_, name) => median(of(name, "rss")));
  return {
    lines: [
      ...Object.keys(rss).map(
        (name) => `${name}: RSS ${withRounds(of(name, "rss"), "MiB")}, PSS ${figure(median(of(name, "pss")))}`,
      ),
      `target: at most ${TARGET_MIB} MiB of RSS for the server's Node process, and for agent and supervisor together`,
      "RSS counts a shared page again for each process; PSS shares Node's own pages with the harness",
    ],
    met: rss[SERVER] <= TARGET_MIB && rss[AGENT] <= TARGET_MIB,
  };
}

async function measure(lab: Bench) {
  const muster = await startMuster(lab);
  const { Nomad } = await nomad(lab);
  for (const system of [muster, Nomad]) await system?.latency();
  await setTimeout(lab.sized(IDLE_MS));
  const peer = await Nomad?.daemons();
  return {
    [SERVER]: memoryOf(...muster.daemons.server),
    "  its PostgreSQL": memoryOf(...familyOf(postmasterOf(muster.server))),
    [AGENT]: memoryOf(...muster.daemons.agent),
    ...(peer && { "Nomad server": memoryOf(peer.server), "Nomad client": memoryOf(peer.client) }),
  };
}
