import { availableParallelism } from "node:os";
import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts"],
    globalSetup: "test/support/shared-postgres.ts",
    // These only bound a test that hangs. No test depends on how fast the machine is.
    testTimeout: 120_000,
    hookTimeout: 60_000,
    // Most tests wait on other processes, so one core each would leave the machine idle.
    maxWorkers: Math.min(availableParallelism() + 2, 8),
  },
});
