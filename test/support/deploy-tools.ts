import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { needsProgram } from "./fixtures.js";

/** Where .ci/run installs them. */
const INSTALLED = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "muster-deploy/bin");

/** Returns the program's path. */
export function needsDeployTool(
  context: Pick<TestContext, "skip">,
  name: "docker-compose" | "etcd" | "kube-apiserver" | "kube-controller-manager" | "kube-scheduler" | "kubectl",
) {
  return existsSync(join(INSTALLED, name)) ? join(INSTALLED, name) : needsProgram(context, name);
}
