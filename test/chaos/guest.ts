import { connect, Role } from "../../client/index.js";
import { getErrorMessage } from "../../model/errors.js";
import { pause } from "../../model/waiting.js";
import { query } from "../support/postgres.js";
import { AGENTS, type Cluster, SERVERS } from "./cluster.js";
import type { GuestEvidence } from "./evidence.js";

// The workloads keep a backlog waiting for this agent.
const AGENT = AGENTS[2];
const BETWEEN_JOBS_MS = 700;

/** A second user, who submits one job at a time, and so holds nothing of the pool whenever it waits. */
export async function startGuest({ lab, servers, clientLink, postgres }: Cluster, signal: AbortSignal) {
  const scope = { case: "user" as const, value: { role: Role.ADMIN } };
  const { secret } = await servers[SERVERS[0]].client.tokens.createToken({ scope });
  const client = connect({ url: clientLink.url, token: secret, retryForMs: Number.POSITIVE_INFINITY });
  lab.onClose(() => client.close());
  const evidence: GuestEvidence = { jobs: [], allocations: [] };
  const ending = new AbortController();

  const keepSubmitting = async () => {
    while (!ending.signal.aborted) {
      const spec = { name: "guest", command: { argv: ["true"] }, require: { name: AGENT } };
      const [{ id }] = await client.submitAll([spec], { signal });
      evidence.jobs.push({ id, acceptedAt: Date.now() + 1 });
      await client.wait(id, { signal });
      await pause(BETWEEN_JOBS_MS, ending.signal);
    }
  };
  const loop = keepSubmitting().catch((error) => {
    evidence.clientError = getErrorMessage(error);
  });

  return {
    /** Submits no more, and waits for the job that is under way. */
    async finish() {
      ending.abort();
      await loop;
    },
    async collect(): Promise<GuestEvidence> {
      const allocations = await query(
        postgres.url,
        `select job_id as "jobId", date_part('epoch', time) * 1000 as at,
          demand ?| array['resources', 'exclusive', 'together'] as "mayReserve"
        from job_events e join jobs j on j.id = e.job_id where cause = $1 order by e.seq`,
        [`allocated to agent ${AGENT}`],
      );
      return { ...evidence, allocations };
    },
  };
}
