import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { listBehindNotices, listDriftProblems, listDuePlanNotices } from "../../model/plans.js";
import { PlanFile } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { printDone, printList, printOne } from "../output/print.js";
import { PLAN, PLAN_OF_ANY_WORKSPACE, printHistory, printRaw, STATE_VERSION } from "../output/terraform.js";
import { note } from "../terminal/failure.js";
import { readWorkspaceName } from "./flags.js";
import { downloadWhole, getPlan, getWorkspace } from "./remote.js";

export interface Paging extends OutputOptions {
  limit: number;
  all?: boolean;
}

type Page<Item> = [items: Item[], nextPageToken: string];

const PAGE_SIZE = 1000;

export async function show(
  id: string,
  options: OutputOptions & { engineJson?: boolean },
  command: Command,
): Promise<void> {
  const plan = await getPlan(connectFromFlags(command), id);
  if (!options.engineJson) return printOne(PLAN, plan, options);
  printRaw(await downloadWhole(command, (transfer, sink) => transfer.readPlan(plan.id, PlanFile.JSON, sink)));
}

export async function discard(id: string, options: OutputOptions, command: Command): Promise<void> {
  const plan = requireField((await connectFromFlags(command).terraform.discardPlan({ id })).plan);
  printDone(PLAN, plan, options, `discarded plan ${plan.id}`);
}

export async function history(options: Paging, command: Command): Promise<void> {
  const workspace = readWorkspaceName(command);
  const muster = connectFromFlags(command);
  const plans = await fetchPlans(muster.terraform, { workspace }, options);
  if (options.json) return printList(PLAN, plans, options);
  const found = await getWorkspace(muster, workspace);
  const { lock, state } = found;
  printHistory(plans, await fetchStates(muster.terraform, workspace, options), state);
  if (lock) note(lock.reason);
  for (const problem of [...listDriftProblems(found), ...listDuePlanNotices(found)]) note(problem);
}

export async function listPlans(options: Paging & { pending?: boolean; workspace?: string }, command: Command) {
  const { pending, workspace, limit, all } = options;
  const { terraform } = connectFromFlags(command);
  // One more than is shown tells whether the list is complete.
  const plans = await fetchPlans(terraform, { pending, workspace }, { limit: limit + 1, all });
  const view = pending ? { ...PLAN_OF_ANY_WORKSPACE, none: "no plan is pending" } : PLAN_OF_ANY_WORKSPACE;
  printList(view, all ? plans : plans.slice(0, limit), options);
  if (!all && plans.length > limit) note(`those are the newest ${limit}; for the rest, add --all`);
  if (!pending) return;
  const workspaces = (await terraform.listWorkspaces({})).workspaces.filter(({ name }) => name === (workspace ?? name));
  for (const notice of listBehindNotices(workspaces)) note(notice);
}

export async function listStates(options: Paging, command: Command): Promise<void> {
  const workspace = readWorkspaceName(command);
  printList(STATE_VERSION, await fetchStates(connectFromFlags(command).terraform, workspace, options), options);
}

function fetchPlans(service: Muster["terraform"], filter: { workspace?: string; pending?: boolean }, paging: Paging) {
  return fetchNewest(paging, async (page) => {
    const { plans, nextPageToken } = await service.listPlans({ ...filter, ...page });
    return [plans, nextPageToken];
  });
}

function fetchStates(service: Muster["terraform"], workspace: string, paging: Paging) {
  return fetchNewest(paging, async (page) => {
    const { states, nextPageToken } = await service.listStates({ workspace, ...page });
    return [states, nextPageToken];
  });
}

async function fetchNewest<Item>(
  { limit, all }: Paging,
  read: (page: { pageSize: number; pageToken: string }) => Promise<Page<Item>>,
): Promise<Item[]> {
  const maxItems = all ? Number.POSITIVE_INFINITY : limit;
  const items: Item[] = [];
  let pageToken = "";
  do {
    const [page, next] = await read({ pageSize: Math.min(PAGE_SIZE, maxItems - items.length), pageToken });
    items.push(...page);
    pageToken = next;
  } while (pageToken && items.length < maxItems);
  return items;
}
