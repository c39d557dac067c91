import { create } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import { interpretOutcome } from "../../model/endings.js";
import { exitCodeOf } from "../../model/exit-codes.js";
import { toJobState } from "../../model/states.js";
import { OutcomeSchema, StopCause } from "../../proto/gen/muster/v1/agent_service_pb.js";

const exit = (code: number, signal = "", hook = "") => ({ case: "exit", value: { code, signal, hook } });
const never = { case: "neverLaunched", value: {} };
const { UNSPECIFIED, CANCEL, TIMEOUT, SHUTDOWN, LEASE } = StopCause;

it.each([
  [exit(0), UNSPECIFIED, null, "succeeded", 0, "exited with code 0"],
  [exit(0), UNSPECIFIED, "ci", "succeeded", 0, "exited with code 0"],
  [exit(3), UNSPECIFIED, null, "failed", 3, "exited with code 3"],
  [exit(137, "SIGKILL"), UNSPECIFIED, null, "failed", 137, "killed by SIGKILL"],
  [
    { case: "exit", value: { code: 137, signal: "SIGKILL", outOfMemory: true } },
    UNSPECIFIED,
    null,
    "failed",
    137,
    "ran out of memory: a process was killed",
  ],
  [exit(0), CANCEL, "ci", "canceled", 130, "canceled by ci (exited with code 0)"],
  [exit(0), TIMEOUT, null, "timed_out", 124, "timed out after 1m30s (exited with code 0)"],
  [exit(143, "SIGTERM"), SHUTDOWN, null, "canceled", 130, "canceled by the shutdown of agent a1 (killed by SIGTERM)"],
  [
    exit(137, "SIGKILL"),
    LEASE,
    null,
    "lost",
    125,
    "lost: agent a1 could not renew its lease, and stopped it (killed by SIGKILL)",
  ],
  [exit(4, "", "its hook"), UNSPECIFIED, null, "failed", 4, "its hook exited with code 4"],
  [exit(0, "", "its hook"), UNSPECIFIED, null, "failed", 125, "its hook exited with code 0"],
  [exit(143, "SIGTERM", "its hook"), CANCEL, "ci", "canceled", 130, "canceled by ci (its hook was killed by SIGTERM)"],
  [never, UNSPECIFIED, "ci", "canceled", 130, "canceled by ci before it started"],
  [never, UNSPECIFIED, null, "lost", 125, "lost: agent a1 never launched it"],
  [
    { case: "launchFailure", value: { code: 127, message: "not found" } },
    UNSPECIFIED,
    null,
    "failed",
    127,
    "not found",
  ],
  [{ case: "lost", value: { message: "gone" } }, CANCEL, "ci", "lost", 125, "lost: gone"],
])("ranks %j with stop cause %i and a cancel by %s as %s", (result, stopCause, canceledBy, state, code, reason) => {
  const ending = interpretOutcome(create(OutcomeSchema, { result, stopCause }), {
    agentName: "a1",
    canceledBy,
    timeoutMs: 90_000,
  });
  expect(ending).toMatchObject({ state, reason });
  expect(ending.plainExit ?? false).toBe(reason === `exited with code ${code}`);
  expect(exitCodeOf({ state: toJobState(ending.state), exitCode: ending.exitCode ?? undefined })).toBe(code);
});

it.each([
  [0, UNSPECIFIED, "failed", 125],
  [3, UNSPECIFIED, "failed", 3],
  [0, TIMEOUT, "timed_out", 0],
])("ranks exit code %i with stop cause %i and unsaved artifacts as %s", (code, stopCause, state, exitCode) => {
  const outcome = create(OutcomeSchema, {
    result: exit(code),
    stopCause,
    unsaved: "its artifacts were not saved: no room",
  });
  expect(interpretOutcome(outcome, { agentName: "a1", canceledBy: null, timeoutMs: 1000 })).toEqual({
    state,
    exitCode,
    reason: expect.stringMatching(/exited with code .*; its artifacts were not saved: no room$/),
  });
});
