import type { Command } from "commander";
import { requireField } from "../../../client/connection/replies.js";
import { getErrorMessage } from "../../../model/errors.js";
import { EXIT } from "../../../model/exit-codes.js";
import { refusalOf } from "../../../model/refusal.js";
import { findRole, fromRightMessage, includesRole } from "../../../model/rights.js";
import { quoted } from "../../../model/text.js";
import type { Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../../flags/connect.js";
import { readText } from "../../flags/files.js";
import { readCaCertFlag } from "../../flags/remote.js";
import { note, UsageError } from "../../terminal/failure.js";
import { normalizeHost } from "../configuration/hosts.js";
import { getWorkspace, withTransfer } from "../remote.js";
import { findSourceToken } from "./credentials.js";
import { type ImportedWorkspace, printImported, printSummary } from "./report.js";
import { mergeSettings, translateSettings } from "./settings.js";
import { SourceClient, SourceError } from "./source-client.js";
import { VariableReader } from "./source-variables.js";
import { getName, readDetails, type SourceWorkspace } from "./source-workspace.js";
import { compareStates, readSourceState, type Servers } from "./state.js";
import { importSets } from "./variable-sets.js";

export interface ImportOptions {
  from: string;
  organization: string;
  pool?: string;
  workspace?: string[];
}

interface Import extends Servers {
  pool: string;
  /** What the source calls itself. */
  product: string;
  /** All the organization's workspaces, whether or not they are to be imported. */
  workspaces: SourceWorkspace[];
  variableReader: VariableReader;
}

export async function importWorkspaces(options: ImportOptions, command: Command): Promise<void> {
  const { from, organization, pool = organization.toLowerCase() } = options;
  const host = normalizeHost(from.replace(/^https:\/\/|\/$/gi, ""));
  if (!host)
    throw new UsageError(`--from takes a host that serves TLS, such as app.terraform.io, and not ${quoted(from)}`);
  const source = new SourceClient(host, await findSourceToken(host), await readAuthorities(command));
  const muster = connectFromFlags(command);
  await checkDestination(muster, pool);
  try {
    const product = await source.discover();
    const workspaces = await listSourceWorkspaces(source, organization);
    const unknown = options.workspace?.find((name) => !workspaces.some((one) => getName(one) === name));
    if (unknown) throw new UsageError(`organization ${organization} on ${host} has no workspace ${quoted(unknown)}`);
    const chosen = workspaces.filter((one) => options.workspace?.includes(getName(one)) ?? true);
    const variableReader = new VariableReader(source);
    await importAll({ command, source, organization, muster, pool, product, workspaces, variableReader }, chosen);
  } finally {
    source.close();
  }
}

/** The engines trust the certificates in SSL_CERT_FILE, so a source that works for them works here too. */
async function readAuthorities(command: Command): Promise<string | undefined> {
  const { SSL_CERT_FILE } = process.env;
  return [readCaCertFlag(command), SSL_CERT_FILE && (await readText(SSL_CERT_FILE))].filter(Boolean).join("\n");
}

async function checkDestination({ tokens, pools }: Servers["muster"], pool: string): Promise<void> {
  const rights = (await tokens.whoAmI({})).rights.map(fromRightMessage);
  const role = findRole(rights, { pool });
  if (role && !includesRole(role, "operator")) throw new Error("importing workspaces needs an operator's token");
  if ((await pools.listPools({})).pools.some(({ name }) => name === pool)) return;
  const remedy = `create it with "muster pool create ${pool}", or name another with --pool`;
  throw new Error(`an organization becomes a pool, and this token reaches no pool ${quoted(pool)}; ${remedy}`);
}

async function listSourceWorkspaces(source: SourceClient, organization: string): Promise<SourceWorkspace[]> {
  try {
    const workspaces: SourceWorkspace[] = await source.list(
      `organizations/${encodeURIComponent(organization)}/workspaces`,
    );
    return workspaces.sort((a, b) => getName(a).localeCompare(getName(b), "en"));
  } catch (error) {
    if (!(error instanceof SourceError && error.status === 404)) throw error;
    throw new Error(`${source.host} has no organization ${quoted(organization)}, or hides it from this token`);
  }
}

async function importAll(job: Import, chosen: SourceWorkspace[]): Promise<void> {
  const imported: ImportedWorkspace[] = [];
  const failed = new Set<string>();
  const fail = (name: string) => (error: unknown) => {
    failed.add(name);
    note(`${name} failed: ${getErrorMessage(error)}`);
  };
  for (const workspace of chosen) {
    const result = await importWorkspace(job, workspace).catch(fail(getName(workspace)));
    if (!result) continue;
    imported.push(result);
    printImported(result);
  }
  const { workspaces } = await job.muster.terraform.listWorkspaces({});
  const inPool = new Set(workspaces.filter(({ settings }) => settings?.pool === job.pool).map(({ name }) => name));
  for (const result of imported) await shareState(job, result, inPool).catch(fail(result.name));
  printSummary(job, imported, [...failed]);
  if (failed.size > 0) process.exitCode = EXIT.failure;
}

/** Reads and checks everything before it writes, so that a state that cannot be had leaves no empty workspace. */
async function importWorkspace(job: Import, workspace: SourceWorkspace): Promise<ImportedWorkspace> {
  const { command, source, muster, pool } = job;
  const name = getName(workspace);
  const existing = await findExisting(job, name);
  if (existing && existing.settings?.pool !== pool)
    throw new Error(`a workspace of that name is here already, in pool ${existing.settings?.pool}; rename one of them`);
  const details = await readDetails(source, job.variableReader, workspace, job.workspaces);
  const state = await readSourceState(source, workspace);
  const standing = state && (existing?.state ? await compareStates(job, name, existing.state, state) : "behind");
  const translated = translateSettings(workspace, details, job);

  const sets = await importSets(job, workspace, details.plainSets);
  const own = details.variables.filter(({ set }) => !sets.some(({ id }) => id === set?.id));
  const { settings, ...changes } = mergeSettings(workspace, translated, existing?.settings, own);
  if (!existing) await muster.terraform.createWorkspace({ name, settings });
  if (state && standing === "behind") {
    const replacesVersion = existing?.state?.version ?? 0;
    const destination = { workspace: name, replacesVersion };
    await withTransfer(command, (transfer) => transfer.saveState(state.content, destination)).catch((cause) => {
      throw new Error(`its state was not copied, so import it again before any plan: ${getErrorMessage(cause)}`);
    });
  }
  if (existing && changes.added.length > 0)
    await muster.terraform.updateWorkspace({ name, settings, revision: existing.revision });
  return {
    ...changes,
    name,
    sets,
    isNew: !existing,
    isLocked: workspace.attributes.locked === true,
    state: state && standing && { standing, serial: state.serial, resources: state.resources },
    omissions: [...details.omissions, ...changes.omissions, ...sets.flatMap(({ omissions }) => omissions)],
    unsharedWith: details.readers.filter((reader) => !settings.shareStateWith.includes(reader)),
  };
}

function findExisting({ muster }: Import, name: string): Promise<Workspace | undefined> {
  return getWorkspace(muster, name).catch((error) => {
    if (refusalOf(error) === "not_found") return undefined;
    throw error;
  });
}

/**
 * A state is shared by name, across pools. So this comes last, and names only workspaces that have arrived in this
 * pool, never a stranger that happens to have a reader's name. It leaves alone a workspace that was here before.
 */
async function shareState({ muster }: Import, result: ImportedWorkspace, inPool: Set<string>): Promise<void> {
  const { name, isNew, unsharedWith } = result;
  const shareStateWith = unsharedWith.filter((reader) => inPool.has(reader));
  if (!isNew || shareStateWith.length === 0) return;
  const { settings, revision } = await getWorkspace(muster, name);
  await muster.terraform.updateWorkspace({ name, settings: { ...requireField(settings), shareStateWith }, revision });
  result.unsharedWith = unsharedWith.filter((reader) => !inPool.has(reader));
}
