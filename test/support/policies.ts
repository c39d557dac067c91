import { existsSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { makeTree } from "./files.js";
import { needs } from "./fixtures.js";
import type { Lab } from "./lab.js";

/** Where .ci/run installs it. */
export const CONFTEST = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "muster-forge/bin/conftest");

export const NO_DELETES = `package main

deny contains message if {
  some change in input.resource_changes
  "delete" in change.change.actions
  message := sprintf("%s must not be destroyed", [change.address])
}
`;

export function needsConftest(context: Pick<TestContext, "skip">) {
  needs(context, existsSync(CONFTEST), CONFTEST);
}

/** Puts the real conftest on this process's PATH, and so on that of the servers which it starts, until the lab closes. */
export function useConftest(lab: Lab) {
  symlinkSync(CONFTEST, join(extendPath(lab), "conftest"));
}

/** For a test that needs a policy to exist, but no verdict. */
export function useStandInConftest(lab: Lab) {
  const script = `#!/bin/sh\necho '[{"namespace":"main","successes":1}]'\n`;
  writeFileSync(join(extendPath(lab), "conftest"), script, { mode: 0o755 });
}

/** Replaces this process's PATH until the lab closes. */
export function usePath(lab: Lab, path: string) {
  const before = process.env.PATH;
  process.env.PATH = path;
  lab.onClose(() => {
    process.env.PATH = before;
  });
}

function extendPath(lab: Lab) {
  const folder = makeTree(lab);
  usePath(lab, `${folder}:${process.env.PATH}`);
  return folder;
}
