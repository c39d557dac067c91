import { describe, expect, it } from "vitest";
import { check, RULE_NAMES } from "./checker.js";
import type { Evidence, Fault, JobEvidence } from "./evidence.js";
import { GUILTY_PIPELINES, resumed } from "./guilty-pipelines.js";
import { GUILTY_WORKLOADS, withGuest } from "./guilty-workloads.js";
import { applied, attempt, end, fault, job, note, reading, run, seen, start } from "./made-up.js";

const FENCED = { retries: 1, fenced: true };
const PARTITION = fault("agent link", "agent-a", "drop", 11_000, 19_000);
const SUPERVISOR_KILL = fault("supervisor", "agent-a", "kill", 12_000, 12_000);
const CANCEL = { sentAt: 11_000, reply: seen("running", 11_100) };
const PRINTED_ABC = {
  trace: [start(1), { ...end(1, 0), bytes: { stdout: 3, stderr: 0 } }],
  printed: { 1: reading("abc") },
  stored: { 1: reading("abc") },
};

/** The claim is launched at 10,500. */
function canceledClaim(toldAt: number, faults: Fault[] = [], retries = 1) {
  const cancel = { sentAt: toldAt - 10, reply: seen("allocated", toldAt, { attempt: 0 }) };
  const asked = { retries, fenced: false };
  return run(job({ asked, cancel, trace: [start(1)] }, [attempt(1, "canceled", 137)]), { faults });
}

/** It is lost 1.5 s after the partition has ended, and its start is dated to then. */
function lostUnreported(claimed: boolean) {
  const record = { ...attempt(1, "lost"), startedAt: 20_500, endedAt: 20_500, claimed };
  return run(job({ trace: [] }, [record]), { faults: [PARTITION] });
}

function lost(faults: Fault[], fenced = false, rest: Partial<JobEvidence> = {}) {
  return run(job({ asked: { retries: 0, fenced }, trace: [start(1)], ...rest }, [attempt(1, "lost")]), { faults });
}

function overlapping(fenced: boolean, faults: Fault[]) {
  const trace = [start(1), start(2), note(1, "tick"), end(2, 0)];
  const attempts = [attempt(1, "lost"), attempt(2, "succeeded", 0)];
  return run(job({ asked: { ...FENCED, fenced }, trace }, attempts), { faults });
}

function retried(first: "failed" | "succeeded", rest: Partial<JobEvidence> = {}) {
  const code = first === "failed" ? 1 : 0;
  const trace = [start(1), end(1, code), start(2), end(2, 0)];
  return run(job({ trace, ...rest }, [attempt(1, first, code), attempt(2, "succeeded", 0)]));
}

function calling(method: string, status: string, body = "{}") {
  return run(job({ trace: [start(1), note(1, "call", method, status, body), end(1, 0)] }));
}

function used(total: number, byAttempt: Record<number, number>) {
  const evidence = retried("failed");
  Object.assign(evidence.jobs[0].record, { usage: { total, byAttempt } });
  return evidence;
}

function identity(id: string) {
  return `{"job":{"jobId":"${id}","attempt":1,"pool":"default"}}`;
}

const BOTH_SERVERS_DEAD = ["server-a", "server-b"].map((name) => fault("server", name, "kill", 11_000, 19_000));
const DATABASE_DEAD = [fault("database", "", "kill", 11_000, 19_000)];
const shortFaults = (secondAt: number) =>
  [10_000, secondAt].map((from) => fault("agent", "agent-a", "kill", from, from + 3000));

const GUILTY: Record<string, Record<string, Evidence>> = {
  ...GUILTY_WORKLOADS,
  ...GUILTY_PIPELINES,
  "usage is recorded, and adds up": {
    "an attempt that exited has none": used(2, { 1: 0, 2: 2 }),
    "an attempt is counted twice": used(5, { 1: 1, 2: 2 }),
  },
  "accepted is kept": { "an acknowledged job is gone": run(job({ record: undefined, trace: [] })) },
  "stored once": { "a job is listed that nobody was told of": run(job(), { strangers: ["job-2"] }) },
  "starts once": { "an attempt starts twice": run(job({ trace: [start(1), start(1), end(1, 0)] })) },
  "retries only as asked": {
    "a job without retries runs again": retried("failed", { asked: { retries: 0, fenced: false } }),
    "a success is retried": retried("succeeded"),
  },
  "fenced attempts never overlap": {
    "the first ticks after the second started": overlapping(true, [PARTITION]),
    "the supervisor died, but the agent was there": overlapping(true, [SUPERVISOR_KILL]),
  },
  "what was created is in the state": {
    "a free workspace's state lacks a resource": applied({ inState: ["a"] }),
    "a free workspace has no state at all": applied({ inState: [] }),
  },
  "plans and applies can be submitted": { "a client gave up": applied({ clientError: "refused" }) },
  "no crash": { "a server exits by itself": run(job(), { crashes: ["server-a exited"] }) },
  "clients ride out faults": { "a call fails": run(job({ clientErrors: ["cannot reach Muster"] })) },
  "lost only with cause": {
    "it was no claim, and started after the partition": lostUnreported(false),
    "there was no fault": lost([]),
    "the faults were short and apart": lost(shortFaults(15_000)),
    "the fault was on another agent": lost([{ ...PARTITION, owner: "agent-b" }]),
    "the fault was long before": lost([{ ...PARTITION, from: 0, to: 8000 }]),
    "only one server was dead": lost(BOTH_SERVERS_DEAD.slice(1), true),
    "an unfenced job met dead servers": lost(BOTH_SERVERS_DEAD),
    "an unfenced job met a dead database": lost(DATABASE_DEAD),
  },
  "every job ends": {
    "it still runs": run(job({}, [attempt(1, "running")])),
    "it gives up early": run(job({ asked: FENCED, trace: [start(1), end(1, 1)] }, [attempt(1, "failed", 1)])),
  },
  "final stays final": {
    "lost becomes succeeded": run(job({ sightings: [seen("lost", 19_000)] })),
    "an ended job runs again": run(
      job({ sightings: [seen("succeeded", 19_000, { exitCode: 0 }), seen("running", 20_000)] }),
    ),
  },
  "endings are true": {
    "a success never exited": run(job({ trace: [start(1)] })),
    "a success exited 3": run(job({ trace: [start(1), end(1, 3)] })),
    "a success was signalled": run(job({ trace: [start(1), note(1, "signal"), end(1, 0)] })),
    "a failure exited 0": run(job({}, [attempt(1, "failed", 0)])),
    "nobody canceled it": run(job({}, [attempt(1, "canceled", 0)])),
    "its time was not up": run(
      job({ asked: { retries: 0, fenced: false, timeoutMs: 60_000 } }, [attempt(1, "timed_out", 137)]),
    ),
    "the job and its attempt differ": run(
      job({ record: { state: "failed", reason: "", attempts: [attempt(1, "succeeded", 0)] } }),
    ),
  },
  "every start is on record": {
    "a job with no attempts ran": run(job({ cancel: { sentAt: 0 } }, [])),
    "an attempt said to be unstarted ran": run(
      job({ cancel: CANCEL }, [attempt(1, "canceled", undefined, "canceled by admin before it started")]),
    ),
    "it ran elsewhere": run(job({ trace: [note(1, "start", "job-1", "agent-b"), end(1, 0)] })),
  },
  "cancel lands": {
    "a retry follows the cancel": retried("failed", { cancel: CANCEL }),
    "a claim is launched long after the cancel": canceledClaim(8000),
    "a claim is launched late, with faults only elsewhere": canceledClaim(8000, [
      fault("agent link", "agent-b", "drop", 7000, 10_000),
      fault("store", "", "drop", 7000, 10_000),
    ]),
    "a claim is launched long after its agent is back": canceledClaim(5000, [
      fault("agent", "agent-a", "freeze", 4000, 8000),
    ]),
    "a job with no retries starts after the cancel": canceledClaim(10_400, [], 0),
    "a retry follows the cancel of a claim": retried("failed", {
      cancel: { sentAt: 10_000, reply: seen("allocated", 10_400, { attempt: 0 }) },
    }),
    "the cancel leaves it queued": run(job({ cancel: { sentAt: 0, reply: seen("queued", 100) } })),
  },
  "one signal": {
    "two arrive": run(
      job({ cancel: CANCEL, trace: [start(1), note(1, "signal"), note(1, "signal")] }, [attempt(1, "canceled", 137)]),
    ),
  },
  "nothing outlives its job": {
    "a process is left": run(job({ survivors: [100] })),
    "a child ticks after the end was told": run(
      job({
        sightings: [seen("succeeded", 19_000, { exitCode: 0 })],
        trace: [start(1), end(1, 0), { ...note(1, "child"), at: 19_010 }],
      }),
    ),
  },
  "stored logs are exact": {
    "bytes repeat": run(job({ ...PRINTED_ABC, stored: { 1: reading("aabc") } })),
    "the end is missing": run(job({ ...PRINTED_ABC, stored: { 1: reading("ab") } })),
    "all is missing": run(job({ ...PRINTED_ABC, stored: {} })),
    "stderr has extra bytes": run(job({ ...PRINTED_ABC, stored: { 1: reading("abc", { stderr: Buffer.from("x") }) } })),
    "a success hides behind a warning": run(job({ ...PRINTED_ABC, stored: { 1: reading("a", { incomplete: true }) } })),
    "a lost attempt is cut with no warning": lost([PARTITION], false, { ...PRINTED_ABC, stored: { 1: reading("a") } }),
  },
  "followed logs are exact": {
    "there is a gap": run(job({ ...PRINTED_ABC, followed: { 1: reading("ac") } })),
    "an offset is wrong": run(job({ ...PRINTED_ABC, followed: { 1: reading("abc", { misplaced: 1 }) } })),
  },
  "waiting has a reason": { "none is given": run(job({ sightings: [seen("queued", 100, { reason: "" })] })) },
  "a job token reaches only its attempt": {
    "it lists jobs": calling("JobService/ListJobs", "200"),
    "it passes for another job": calling("TokenService/WhoAmI", "200", identity("job-2")),
  },
  "other tokens are refused": { "an outsider reads it": run(job({ trespasses: ["another pool's token reads it"] })) },
};

const INNOCENT: Record<string, Evidence> = {
  "a plain success": run(job({ ...PRINTED_ABC, followed: { 1: reading("abc") } })),
  "a retry after a failure": retried("failed"),
  "a cancel before the start": run(job({ cancel: { sentAt: 0, reply: seen("canceled", 100) }, trace: [] }, [])),
  "a claim launched while its cancel is on the way": canceledClaim(10_400),
  "a claim launched while its agent is cut off": canceledClaim(5000, [
    fault("agent link", "agent-a", "drop", 4000, 10_000),
  ]),
  "a claim whose start was never reported, lost just after a partition": lostUnreported(true),
  "a success that beat its cancel": run(job({ cancel: CANCEL })),
  "a loss in a long partition": lost([PARTITION]),
  "a loss in short faults with no break between": lost(shortFaults(13_500)),
  "a loss with the supervisor": lost([SUPERVISOR_KILL]),
  "a fenced loss with both servers dead": lost(BOTH_SERVERS_DEAD, true),
  "a fenced loss with the database dead": lost(DATABASE_DEAD, true),
  "unfenced attempts that overlap": overlapping(false, [PARTITION]),
  "an overlap with neither supervisor nor agent": overlapping(true, [PARTITION, SUPERVISOR_KILL]),
  "a lost attempt's log, cut with a warning": lost([PARTITION], false, {
    ...PRINTED_ABC,
    stored: { 1: reading("a", { incomplete: true }) },
  }),
  "a stale answer that arrives after the ending": run(
    job({ sightings: [seen("succeeded", 19_000, { exitCode: 0 }), seen("running", 20_000, { askedAt: 15_000 })] }),
  ),
  "allocations from before the guest's job, of reserved room, or in the same pass": withGuest(
    ["a", 90],
    ["b", 110, true],
    ["c", 120],
    ["guest", 120],
    ["d", 115],
  ),
  "a pipeline that one retry finishes": resumed(),
  "usage that adds up": used(3, { 1: 1, 2: 2 }),
  "a state with all that was created": applied({}),
  "a held workspace whose state lacks a resource": applied({ inState: ["a"], held: true }),
  "a token that names its own attempt": calling("TokenService/WhoAmI", "200", identity("job-1")),
  "a token that is refused": calling("JobService/ListJobs", "403"),
};

describe("the checker", () => {
  describe.each(RULE_NAMES)("rule '%s'", (name) => {
    it.each(Object.entries(GUILTY[name]))("fires alone when %s", (_, evidence) => {
      expect(new Set(check(evidence).map(({ rule }) => rule))).toEqual(new Set([name]));
    });
  });

  it.each(Object.entries(INNOCENT))("accepts %s", (_, evidence) => {
    expect(check(evidence)).toEqual([]);
  });

  it("has a rule for each of the eight promises", () => {
    const violations = Object.values(GUILTY)
      .flatMap(Object.values<Evidence>)
      .flatMap(check);
    expect(new Set(violations.map(({ promise }) => promise))).toEqual(new Set([1, 2, 3, 4, 5, 6, 7, 8]));
  });
});
