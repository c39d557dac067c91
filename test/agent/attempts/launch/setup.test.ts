import { expect, it, onTestFinished, vi } from "vitest";
import { runStep } from "../../../../agent/attempts/launch/setup.js";

it("kills a checkout that hangs, even if its job has no timeout", async () => {
  const stop = new AbortController();
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  onTestFinished(() => {
    vi.useRealTimers();
    stop.abort();
  });
  const running = runStep({ argv: ["sleep", "600"], cwd: "/", env: { PATH: process.env.PATH } }, stop.signal);
  await vi.advanceTimersByTimeAsync(30 * 60_000);
  expect(await running).toEqual({ exitCode: undefined, stderr: expect.stringMatching(/longer than 30m.*--timeout/) });
});
