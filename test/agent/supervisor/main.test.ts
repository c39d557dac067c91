import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, it } from "vitest";
import { type Journal, locateJournal } from "../../../agent/supervisor/common/journal.js";
import { type Launch, monotonicMs } from "../../../agent/supervisor/common/protocol.js";
import { FOR_EVER, journalAt, note, noted, notedPid, notes, openGate } from "../../support/evidence.js";
import { newLab } from "../../support/fixtures.js";
import { isAlive } from "../../support/proc.js";
import { gate } from "../../support/server.js";
import { TestSupervisor } from "../../support/supervisor.js";

const KEY = "job_a.1";
const RECORDED = { recorded: { jobId: "job_a", number: 1, agentId: "agent_a", place: "here" } };

/** A supervisor with that journal for the one attempt, which notes its start and runs until the gate "go". */
async function newSupervisor(journal: Journal | undefined) {
  const lab = newLab();
  const supervisor = await TestSupervisor.create(lab, lab.dir);
  const path = lab.path(locateJournal(KEY));
  if (journal) writeFileSync(path, JSON.stringify(journal));
  const env = { LAB: lab.dir, PATH: process.env.PATH ?? "" };
  const buildStep = (script: string) => ({ argv: ["sh", "-c", script], cwd: lab.dir, env });
  const step = buildStep(`${note("starts")}; ${gate("go")}`);
  const spec = { steps: [step], marker: [`LAB=${lab.dir}`], preamble: "", stopSignal: "SIGTERM", logLimit: 1024 };
  const launch = (extras: Partial<Launch> = {}) =>
    supervisor.send({ type: "launch", key: KEY, graceMs: 600_000, scratch: [], ...spec, ...extras });
  return { lab, supervisor, launch, buildStep, journal: () => journalAt(path) };
}

describe("the supervisor", () => {
  it("ignores a repeated launch, both while the attempt runs and after its end", async () => {
    const { lab, supervisor, launch, journal } = await newSupervisor(RECORDED);
    launch();
    launch();
    await noted(lab, "starts");
    launch();
    // Commands are taken in order, so the answer to this one shows that the repeats have been read.
    launch({ key: "job_other.1" });
    await supervisor.released("job_other.1");
    expect(supervisor.reports).not.toContainEqual(expect.objectContaining({ type: "released", key: KEY }));

    openGate(lab, "go");
    await supervisor.released(KEY);
    launch();
    await supervisor.released(KEY, 2);
    expect(notes(lab, "starts")).toHaveLength(1);
    expect(journal().ended?.result).toEqual({ kind: "exit", code: 0 });
  });

  it.for([
    { what: "an earlier supervisor launched", journal: { ...RECORDED, launched: { marker: [] } } },
    { what: "the agent has withdrawn", journal: { ...RECORDED, ended: { result: { kind: "never launched" } } } },
    { what: "is not recorded", journal: undefined },
  ] as { what: string; journal?: Journal }[])("does not launch an attempt that $what", async ({ journal }) => {
    const { lab, supervisor, launch } = await newSupervisor(journal);
    openGate(lab, "go");
    launch();
    await supervisor.released(KEY);
    expect(notes(lab, "starts")).toEqual([]);
  });

  it("gives up on an interactive job whose client never comes, without starting its command", async () => {
    const { lab, supervisor, launch, journal } = await newSupervisor(RECORDED);
    launch({ clientWaitMs: 50 });
    await supervisor.released(KEY);
    expect(journal().ended).toMatchObject({ result: { kind: "never launched" }, stop: "detached" });
    expect(notes(lab, "starts")).toEqual([]);
  });

  it("does not launch under a lease that is over", async () => {
    const { lab, supervisor, launch, journal } = await newSupervisor(RECORDED);
    launch({ leaseEnd: monotonicMs() });
    await supervisor.released(KEY);
    expect(journal()).toEqual({
      ...RECORDED,
      ended: { result: { kind: "never launched" }, stop: "lease", beforeLastStep: true, logEnd: 0 },
    });
    expect(notes(lab, "starts")).toEqual([]);
  });

  it.for([
    { when: "at its limit", limitMs: 300, forcedLimitMs: 0, force: false },
    { when: "some time after a forced stop", limitMs: 600_000, forcedLimitMs: 300, force: true },
  ])("kills an after hook $when, and keeps the step's exit", async ({ limitMs, forcedLimitMs, force }) => {
    const { lab, supervisor, launch, journal, buildStep } = await newSupervisor(RECORDED);
    const after = { name: "the hook", ...buildStep(`${note("hook")}; ${FOR_EVER}`), limitMs, forcedLimitMs };
    openGate(lab, "go");
    launch({ hooks: [{ after }] });
    const pid = await notedPid(lab, "hook");
    supervisor.send({ type: "stop", key: KEY, reason: "cancel", force });
    await supervisor.released(KEY);
    expect(isAlive(pid)).toBe(false);
    expect(journal().ended).toEqual({
      result: { kind: "exit", code: 0 },
      logEnd: expect.any(Number),
      usage: expect.any(Object),
    });
    expect(readFileSync(lab.path(`attempts/${KEY}.spool`), "utf8")).toContain("[muster: the hook was killed, as");
  });

  it("skips a job's after hook when the lease ends", async () => {
    const { lab, supervisor, launch, journal, buildStep } = await newSupervisor(RECORDED);
    const after = { name: "the hook", ...buildStep(note("hook")), limitMs: 600_000, forcedLimitMs: 0 };
    launch({ hooks: [{ after }], leaseEnd: monotonicMs() + 1000 });
    await supervisor.released(KEY);
    expect(journal().ended).toMatchObject({ result: { signal: "SIGKILL" }, stop: "lease" });
    expect(notes(lab, "hook")).toEqual([]);
  });

  it("sees a job to its end without an agent, and then exits", async () => {
    const { lab, supervisor, launch, journal } = await newSupervisor(RECORDED);
    launch({ leaseEnd: monotonicMs() + 600_000 });
    supervisor.hangUp();
    await noted(lab, "starts");
    openGate(lab, "go");
    expect((await supervisor.proc.finished).code).toBe(0);
    expect(journal().ended?.result).toEqual({ kind: "exit", code: 0 });
  });
});
