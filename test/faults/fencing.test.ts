import { setTimeout } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { JobState } from "../../proto/gen/muster/v1/job_pb.js";
import type { TestAgent } from "../support/agent.js";
import { FOR_EVER, findNotedPid, note, noted, notedPid, notes, openGate, tidied } from "../support/evidence.js";
import { newInProcessServer } from "../support/in-process-server.js";
import { isAlive } from "../support/proc.js";
import { gate } from "../support/server.js";
import { TcpProxy } from "../support/tcp-proxy.js";

const TIMEOUT_MS = 4000;

/** Each function starts an outage, and returns a function that ends it. */
const OUTAGES: Record<string, (agent: TestAgent, network: TcpProxy) => () => unknown> = {
  "cut off"(_agent, network) {
    network.mode = "silent";
    network.silence();
    return () => {
      network.mode = "pass";
      network.cut();
    };
  },
  frozen(agent) {
    agent.proc.signal("SIGSTOP");
    return () => agent.proc.signal("SIGCONT");
  },
  dead(agent) {
    agent.proc.signal("SIGKILL");
    return () => agent.start();
  },
};

// Every attempt writes to one file, so the order of its lines shows any overlap. Only SIGKILL stops the first attempt.
const FENCED = `
  if [ $MUSTER_JOB_ATTEMPT = 1 ]; then
    trap '' TERM; echo first; exec 8> "$LAB/lock"; flock 8 2> /dev/null
    while :; do ${note("turns", "first")}; sleep 0.02; done & wait
  fi
  command -v flock > /dev/null && ! flock -n "$LAB/lock" true && ${note("turns", "overlap")}
  ${note("turns", "successor")}`;

const UNFENCED = `
  trap 'echo stopped; exit 7' TERM; echo before; ${note("unfenced")}
  ${gate("lost")}; echo after; ${note("ran-on")}; ${FOR_EVER}`;

describe("an agent that is silent for three timeouts", () => {
  it.for(Object.keys(OUTAGES))(
    "has a fenced job killed before its retry, and stops an unfenced one on its return, when it was %s",
    async (outage) => {
      const { lab, server } = await newInProcessServer({ heartbeatMs: 250, agentTimeoutMs: TIMEOUT_MS });
      const network = await TcpProxy.create(lab, server.port);
      const agent = await server.agent({ url: network.url });
      const unfenced = await server.submit(UNFENCED, { graceMs: 600_000 });
      const unfencedPid = await notedPid(lab, "unfenced");
      const fenced = await server.submit(FENCED, { retries: 3, graceMs: 600_000 });
      await noted(lab, "turns");

      const endOutage = OUTAGES[outage](agent, network);
      const outageIsOver = setTimeout(3 * TIMEOUT_MS);
      const spare = await server.agent();
      await agent.becomes("errored");
      const [retried, lost] = [await server.ended(fenced), await server.ended(unfenced)];
      expect(retried).toMatchObject({ is: "succeeded", attempt: 2, agentName: spare.name });
      expect(lost).toMatchObject({ is: "lost", reason: expect.stringContaining("was silent") });
      openGate(lab, "lost");
      await noted(lab, "ran-on");
      await outageIsOver;
      expect(notes(lab, "turns").join(" ")).toMatch(/^(first )+successor$/);
      expect(isAlive(unfencedPid)).toBe(true);

      await endOutage();
      await tidied(agent);
      const [retriedNow, lostNow] = [await server.job(fenced), await server.job(unfenced)];
      // A late report changes only its own attempt, and the usage that the job adds up from its attempts.
      const withoutAttempts = (job) => ({ ...job, attempts: [], usage: undefined });
      expect(withoutAttempts(retriedNow)).toEqual(withoutAttempts(retried));
      expect(retriedNow.usage?.cpuSeconds).toBeGreaterThan(retried.usage?.cpuSeconds ?? Number.NaN);
      expect(retriedNow.attempts).toMatchObject([
        { state: JobState.LOST, exitCode: 137, reason: expect.stringContaining("could not renew its lease") },
        { state: JobState.SUCCEEDED, exitCode: 0 },
      ]);
      expect((await server.output(fenced, 1)).stdout).toBe("first\n");

      expect(withoutAttempts(lostNow)).toEqual(withoutAttempts(lost));
      expect(lostNow.attempts).toMatchObject([{ state: JobState.LOST, exitCode: 7 }]);
      expect((await server.output(unfenced)).stdout).toBe("before\nafter\nstopped\n");
      expect(notes(lab, "unfenced").map(findNotedPid).map(isAlive)).toEqual([false]);
      await agent.becomes("idle");
    },
  );
});
