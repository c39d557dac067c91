import { statSync } from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { commandLine } from "../../model/text.js";
import type { Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { stateAddress } from "../output/terraform.js";
import type { Configuration } from "./configuration.js";
import { IGNORE_FILE } from "./ignores.js";
import type { Backend } from "./module.js";
import { shownPath } from "./tree.js";

const LOCAL_STATE = "terraform.tfstate";
const LEAVE_OUT = `remove the block, or put it in a file that ${IGNORE_FILE} lists`;

/** Whether the configuration keeps its state itself. Throws if a plan would start from the wrong state, or lose it. */
export function hasOwnBackend({ root, backend }: Configuration, workspace: Workspace, url: string): boolean {
  if (!backend) refuseLocalState(root, workspace);
  else if (backend.type === "cloud" || backend.type === "remote") throw mustMigrate(backend, workspace);
  else if (backend.type === "local") refusePassingFile(root, backend, workspace);
  else if (backend.type === "http") refuseThisServer(backend, workspace, url);
  return backend !== undefined;
}

function refuseLocalState(root: string, workspace: Workspace): void {
  const found = [join(root, LOCAL_STATE), join(root, `${LOCAL_STATE}.d`, workspace.name, LOCAL_STATE)].find(isState);
  if (!found || workspace.state) return;
  const remedy = `move it away, or import it: ${pushCommand(shownPath(found), workspace)}`;
  throw new Error(`${shownPath(found)} holds a state, and workspace ${workspace.name} has none; ${remedy}`);
}

function mustMigrate({ type, file }: Backend, workspace: Workspace): Error {
  const block = type === "cloud" ? "cloud block" : "remote backend";
  const steps = [
    "1. terraform state pull > moved.tfstate",
    `2. ${pushCommand("moved.tfstate", workspace)}`,
    `3. remove the ${block}`,
  ];
  return new Error(`${file} has a ${block}, which runs plans elsewhere; to migrate: ${steps.join("; ")}`);
}

/** A path that cannot be seen from here is left for the agent to check. */
function refusePassingFile(root: string, backend: Backend, workspace: Workspace): void {
  const path = settingOf(backend, workspace, "path", LOCAL_STATE);
  if (!path || isAbsolute(path)) return;
  const state = resolve(root, path);
  const andImport = isState(state) ? `, and import the state: ${pushCommand(shownPath(state), workspace)}` : "";
  throw new Error(
    `the local backend of ${backend.file} would lose its state with the job's folder; ${LEAVE_OUT}${andImport}`,
  );
}

/** An apply holds its workspace's lock, so the engine could never get that lock too. */
function refuseThisServer(backend: Backend, workspace: Workspace, url: string): void {
  const address = settingOf(backend, workspace, "address", workspace.settings?.env.TF_HTTP_ADDRESS);
  if (!address || !URL.canParse(address)) return;
  const [given, ours] = [canonical(address), `${canonical(stateAddress(url, ""))}/`];
  if (!given.startsWith(ours)) return;
  const name = given.slice(ours.length);
  const andPlan = name === workspace.name ? "" : `, and plan with --workspace ${name}`;
  throw new Error(
    `the backend of ${backend.file} is workspace ${name}, whose jobs get its state without one; ${LEAVE_OUT}${andPlan}`,
  );
}

/** Undefined if it is computed, and empty if it is the workspace's and hidden from this token. */
function settingOf({ settings }: Backend, workspace: Workspace, name: string, fallback?: string): string | undefined {
  return workspace.settings?.engine?.backendConfig[name] ?? (settings.has(name) ? settings.get(name) : fallback);
}

/** The engines leave an empty file behind when they migrate a state. */
function isState(path: string): boolean {
  return Boolean(statSync(path, { throwIfNoEntry: false })?.size);
}

function canonical(address: string): string {
  const { host, pathname } = new URL(address);
  return host.replace(/^(localhost|\[::1\])(?=:|$)/, "127.0.0.1") + pathname.replace(/\/+$/, "");
}

function pushCommand(file: string, { name }: Workspace): string {
  return commandLine(["muster", "tf", "state", "push", file, "--workspace", name]);
}
