import { sql } from "../../../../server/platform/db/sql.js";
import { newRig, type Rig } from "../../../support/protocol.js";
import { addRepo, type Hosted, newGitHub, syncRepos } from "../../../support/repos.js";

/** Gives the rig one consumer, which follows all but the branch "elsewhere", and notes what it hears. */
export function addConsumer(rig: Rig) {
  const consumer = {
    name: "test",
    /** What it has acted on, in committed transactions. */
    heard: [],
    superseded: [] as string[],
    section: "",
    uses: [],
    onPrepare: async (_update) => {},
    onWork: async (_tx, _update) => {},
    follows: async (_db, _repo, { branch }) => branch !== "elsewhere",
    supersede: async (_context, _repo, { ref, state }) => void consumer.superseded.push(`${ref} ${state}`),
    async prepare(_context, update) {
      const paths = await update.listChangedPaths();
      await consumer.onPrepare(update);
      return async (tx) => {
        await consumer.onWork(tx, update);
        tx.afterCommit(() => consumer.heard.push({ ref: update.head.ref, commit: update.head.commit, paths, update }));
      };
    },
    report: async () => {},
    renderSection: async () => consumer.section,
    listUses: async () => consumer.uses,
  };
  Object.assign(rig.context, { loadHeadConsumers: async () => [consumer] });
  return consumer;
}

/** A rig with the repository "infra", by default on the stand-in for GitHub. */
export async function newRepoRig<Host extends Hosted = Awaited<ReturnType<typeof newGitHub>>>(
  host = newGitHub as unknown as (lab: Rig["lab"]) => Promise<Host>,
) {
  const rig = await newRig({ publicUrl: "https://muster.example" });
  const hosted = await host(rig.lab);
  const consumer = addConsumer(rig);
  const { repo, webhookSecret } = await addRepo(rig, hosted, { pollInterval: { seconds: 86_400n } });
  return {
    rig,
    hosted,
    consumer,
    repo,
    webhookSecret,
    webhookUrl: repo.webhookUrl.replace("https://muster.example", rig.url),
    show: async () => (await rig.admin.repos.getRepo({ name: "infra" })).repo,
    countEvents: async () => (await rig.db.one(sql`select sync_requests from repos`)).syncRequests,
    /** Polls, and returns what the consumer has acted on since the last call. */
    async sync() {
      await syncRepos(rig);
      return consumer.heard.splice(0);
    },
  };
}
