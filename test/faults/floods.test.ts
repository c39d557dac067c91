import { linkSync, statSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { MiB } from "../../model/units.js";
import { note, noted, notedPid, openGate, recordOf } from "../support/evidence.js";
import { newServer } from "../support/fixtures.js";
import { isAlive } from "../support/proc.js";
import { gate } from "../support/server.js";
import { until } from "../support/until.js";

const CAP_BYTES = 10 * MiB;
// Each piece of a spool has a small header.
const LARGEST_SPOOL_BYTES = 1.05 * CAP_BYTES;

/** Runs a job that prints a line, and goes on to `flood` at the gate "flood". */
async function newFlood(flood: string) {
  const { lab, server } = await newServer({ flags: [`--max-log-size=${CAP_BYTES}`] });
  const agent = await server.agent();
  const id = await server.submit(`echo head; ${gate("flood")}; ${flood}`);
  await server.printed(id, /head/);
  // A spool only grows, and a second name keeps it for measuring after the agent has removed its own.
  linkSync(recordOf(agent, id, "spool"), lab.path("spool"));
  return { lab, server, agent, id, spoolBytes: () => statSync(lab.path("spool")).size };
}

describe("a flood of output", () => {
  it("holds up neither heartbeats, nor the other slot, nor a cancel", async () => {
    const flood = `yes & ${note("yes", "$!")}; head -c ${3 * CAP_BYTES} /dev/zero; ${note("past-cap")}; wait`;
    const { lab, server, agent, id, spoolBytes } = await newFlood(flood);
    openGate(lab, "flood");
    const pid = await notedPid(lab, "yes");

    const other = await server.submit("echo quiet");
    expect((await server.ended(other)).is).toBe("succeeded");
    expect((await server.output(other)).stdout).toBe("quiet\n");
    await noted(lab, "past-cap");
    const heard = new Set<string>();
    await until("three more heartbeats have come", async () => {
      const { lastHeardAt } = await agent.info();
      return heard.add(`${lastHeardAt?.seconds}.${lastHeardAt?.nanos}`).size > 3;
    });

    expect(isAlive(pid)).toBe(true);
    await server.client.jobs.cancelJobs({ ids: [id] });
    expect(await server.ended(id)).toMatchObject({ is: "canceled", exitCode: 143 });
    expect(isAlive(pid)).toBe(false);
    const { bytes, dropped } = await server.output(id);
    expect(bytes.stdout.length).toBe(CAP_BYTES);
    expect(dropped).toBeGreaterThan(2 * CAP_BYTES);
    expect(spoolBytes()).toBeLessThan(LARGEST_SPOOL_BYTES);
    expect((await agent.info()).session).toBe(1);
  });

  it("keeps the head and tail of 1 GB around a notice, and waits for no follower", async () => {
    const floodBytes = 1_000_000_000;
    const { lab, server, id, spoolBytes } = await newFlood(`head -c ${floodBytes} /dev/zero; echo tail; exit 7`);
    const [reading, stalled] = [server.cli(["job", "logs", "-f", id]), server.cli(["job", "logs", "-f", id])];
    await Promise.all([reading.says(/head/), stalled.says(/head/)]);
    stalled.child.stdout?.pause();
    openGate(lab, "flood");

    await reading.finished;
    expect(await server.ended(id)).toMatchObject({ is: "failed", exitCode: 7 });
    expect({ running: stalled.running, stdout: stalled.stdout }).toEqual({ running: true, stdout: "head\n" });
    const droppedBytes = "head\n".length + floodBytes + "tail\n".length - CAP_BYTES;
    expect(reading.stdout.split(/\0+/)).toEqual([
      "head\n",
      expect.stringMatching(new RegExp(`^\\n\\[muster: ${droppedBytes} bytes .* dropped here.*\\]\\n$`)),
      "tail\n",
    ]);
    expect((await server.output(id)).bytes.stdout.length).toBe(CAP_BYTES);
    expect(spoolBytes()).toBeLessThan(LARGEST_SPOOL_BYTES);

    stalled.child.stdout?.resume();
    await stalled.finished;
    expect(stalled.bytes("stdout").equals(reading.bytes("stdout"))).toBe(true);
  });
});
