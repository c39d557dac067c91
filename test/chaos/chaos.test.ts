import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { describe, expect, it, onTestFinished } from "vitest";
import { newLab } from "../support/fixtures.js";
import { needsEngines } from "../support/terraform.js";
import { planRounds } from "./plan.js";
import { type Options, runChaos } from "./run.js";
import { sabotage } from "./sabotage.js";
import { summarize } from "./summary.js";

// This timeout matters only if a run hangs.
const MINUTES = 5;

describe.runIf(process.platform === "linux")("a chaos run", { timeout: (MINUTES + 1) * 60_000 }, () => {
  it("finds every promise kept on a short seed", async () => {
    const outcome = await runChaos({ seed: 1, jobs: 120, faults: 18, minutes: MINUTES });
    const { violations, evidence, rounds } = outcome;
    expect(violations, summarize(outcome)).toEqual([]);
    expect(rounds.played).toBe(rounds.planned);
    expect(evidence.faults.filter(({ part }) => part !== "harness")).toHaveLength(18);
    expect(evidence.faults.map(({ part }) => part)).toContain("store");
    const endings = evidence.jobs.map(({ record }) => record?.state);
    expect(endings).toEqual(expect.arrayContaining(["succeeded", "failed", "timed_out", "canceled"]));
    const results = evidence.pipelines?.[0].runs.map(({ toldState }) => toldState);
    expect([results?.[0], results?.at(-1)]).toEqual(["failed", "succeeded"]);
    // Without the engines, a run makes no applies.
    if (evidence.applies) expect(evidence.applies.flatMap(({ inState }) => inState)).not.toEqual([]);
    expect(evidence.guest?.jobs.length).toBeGreaterThan(0);
    expect(evidence.claims?.started).toBeGreaterThan(0);
    expect(evidence.claims?.givenBack).toBeGreaterThan(0);
  });

  it("catches a build that does not fence, and that launches a claimed job twice", async () => {
    const { violations } = await runSabotaged({ sabotage: ["fencing", "claims"], faults: 3 });
    expect(violations).toContainEqual(
      expect.objectContaining({ rule: "starts once", job: expect.stringMatching(/^bait-2-/) }),
    );
    expect(violations.map(({ rule }) => rule)).toContain("fenced attempts never overlap");
  });

  it("catches a build that saves no state, with each engine", async (context) => {
    needsEngines(context);
    const { violations, evidence } = await runSabotaged({ sabotage: ["state"], faults: 0 });
    expect(violations.map(({ detail }) => detail).sort(), JSON.stringify(evidence.applies)).toEqual([
      "workspace terraform-0 is free, and lacks r0, r1, r2, r3",
      "workspace tofu-0 is free, and lacks r0, r1, r2, r3",
    ]);
  });

  it("catches a build that ignores log offsets, and keeps the evidence", async () => {
    const { violations, keptIn } = await runSabotaged({ sabotage: ["log-offsets"], faults: 1 });
    const rules = violations.map(({ rule }) => rule);
    expect(rules).toEqual(expect.arrayContaining(["stored logs are exact", "followed logs are exact"]));
    expect(readdirSync(`${keptIn}`)).toEqual(expect.arrayContaining(["run.json", "bait-0.json", "logs", "traces"]));
  });
});

it("refuses a sabotage that no longer applies", () => {
  const lab = newLab();
  const file = lab.path("program/agent.cjs");
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, "rewritten");
  expect(() => sabotage(lab.dir, "fencing")).toThrow("no longer applies");
});

it("plans what was asked for, and the same again from the same seed", () => {
  const rounds = planRounds(7, 500, 100);
  expect(rounds.flatMap(({ submissions }) => submissions.flatMap(({ jobs }) => jobs))).toHaveLength(500);
  expect(rounds.flatMap(({ faults, ambush }): unknown[] => (ambush ? [ambush] : faults))).toHaveLength(100);
  expect(planRounds(7, 500, 100)).toEqual(rounds);
  expect(planRounds(8, 500, 100)).not.toEqual(rounds);
});

async function runSabotaged(options: Pick<Options, "sabotage" | "faults">) {
  const outcome = await runChaos({ seed: 1, jobs: 0, minutes: MINUTES, store: "folder", ...options });
  onTestFinished(() => {
    if (outcome.keptIn) rmSync(outcome.keptIn, { recursive: true });
  });
  return outcome;
}
