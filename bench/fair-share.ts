import { connect } from "../client/index.js";
import { toRole } from "../model/roles.js";
import { scheduleOnce } from "../server/core/scheduler/pass.js";
import type { Context } from "../server/core/state/context.js";
import { sql } from "../server/platform/db/sql.js";
import { Postgres } from "../test/support/postgres.js";
import type { BenchLab, BenchResult } from "./harness/bench.js";
import { formatFigure } from "./harness/format.js";
import { buildCommandJob } from "./harness/muster.js";
import { prepareBacklog } from "./harness/passes.js";
import { splitIntoCalls } from "./harness/probes.js";
import { interleave, mapValues, median, timeWork } from "./harness/rounds.js";

const [SMALL, LARGE, USERS] = [10_000, 100_000, 100];
const [WARM_UP, SAMPLES] = [200, 500];
const TARGET = { backlog: 1.2, users: 1.5 };

/** Times the scheduling pass that fills one free slot, as the backlog grows and as more users share it. */
export async function fairShare(lab: BenchLab): Promise<BenchResult> {
  const postgres = await Postgres.create(lab);
  const [few, many] = [lab.scaled(SMALL, 1000), lab.scaled(LARGE, 1000)];
  const contexts = {
    small: await prepareUsers(lab, postgres, 1, few),
    large: await prepareUsers(lab, postgres, 1, many),
    shared: await prepareUsers(lab, postgres, USERS, many),
  };
  const rounds = { rounds: lab.scaled(SAMPLES), warmUp: lab.scaled(WARM_UP) };
  const { small, large, shared } = mapValues(await interleave(contexts, timeOneSlot, rounds), median);
  await Promise.all(Object.values(contexts).map(({ db }) => db.close()));
  return {
    lines: [
      `one user: median pass ${formatFigure(small)} ms over ${few} jobs`,
      `over ${many}: ${formatFigure(large)} ms, ratio ${formatFigure(large / small)} (target: at most ${TARGET.backlog})`,
      `of ${USERS} users: ${formatFigure(shared)} ms, ratio ${formatFigure(shared / large)} (target: at most ${TARGET.users})`,
    ],
    met: large / small <= TARGET.backlog && shared / large <= TARGET.users,
  };
}

async function prepareUsers(lab: BenchLab, postgres: Postgres, users: number, jobs: number) {
  const context = await prepareBacklog(lab, postgres, async ({ url, client }) => {
    for (let user = 0; user < users; user++) {
      const { secret } = await client.tokens.createToken({ scope: { case: "user", value: { role: toRole("admin") } } });
      const own = connect({ url, token: secret });
      for (const length of splitIntoCalls(Math.ceil(jobs / users)))
        await own.submitAll(Array.from({ length }, () => buildCommandJob("true")));
      own.close();
    }
  });
  while (await scheduleOnce(context));
  return context;
}

async function timeOneSlot(context: Context): Promise<number> {
  const allocated = sql`select id from jobs where state = 'allocated' order by changed_at`;
  const before = (await context.db.rows(allocated)).length;
  await context.db.rows(sql`update jobs set state = 'canceled', ended_at = now() where id = (${allocated} limit 1)`);
  const ms = await timeWork(async () => {
    while (await scheduleOnce(context));
  });
  if (before === 0 || (await context.db.rows(allocated)).length !== before) throw new Error("the slot was not filled");
  return ms;
}
