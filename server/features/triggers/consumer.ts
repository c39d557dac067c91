import type { HeadConsumer } from "../repos/common/consumer.js";
import type { ValidateMessage } from "./read-jobs.js";
import { renderRuns, reportRuns } from "./report.js";
import { isDue } from "./rules.js";
import { prepareRuns, supersedeRuns } from "./start.js";
import { selectTriggers } from "./store.js";

export function createTriggerConsumer(validate: ValidateMessage): HeadConsumer {
  return {
    name: "triggers",
    follows: async (db, repo, head) => (await selectTriggers(db, repo.id)).some((trigger) => isDue({ trigger, head })),
    supersede: supersedeRuns,
    prepare: (context, update) => prepareRuns(context, update, validate),
    report: reportRuns,
    renderSection: (context, _repo, head, maxLength) => renderRuns(context, head, maxLength),
    listUses: async (db, repo) =>
      (await selectTriggers(db, repo.id)).flatMap(({ name, pools }) =>
        pools.map((pool) => ({ pool, description: `trigger ${name}` })),
      ),
  };
}
