import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { openConnection } from "../../client/connection/transport.js";
import { findEndpoint } from "../../client/login.js";
import { TerraformTransfer } from "../../client/terraform/transfer.js";
import type { Plan, Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { readCaCertFlag, readToken } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { withTransferProgress } from "../output/transfer-line.js";

const RETRY_MS = 10_000;

export async function getWorkspace(muster: Muster, name: string): Promise<Workspace> {
  return requireField((await muster.terraform.getWorkspace({ name })).workspace);
}

/** `id` is that of the plan's job, or of its apply. */
export async function getPlan(muster: Muster, id: string): Promise<Plan> {
  return requireField((await muster.terraform.getPlan({ id })).plan);
}

/** Opens a connection for transferring a state or a plan's file, and shows the progress while `work` runs. */
export function withTransfer<T>(command: Command, work: (transfer: TerraformTransfer) => Promise<T>): Promise<T> {
  const given = { url: readFlag(command, "url"), token: readToken(command), caCert: readCaCertFlag(command) };
  const endpoint = findEndpoint(given);
  const { transport, close } = openConnection(endpoint);
  return withTransferProgress((onProgress) =>
    work(new TerraformTransfer(transport, { url: endpoint.url, retryForMs: RETRY_MS, onProgress })),
  ).finally(close);
}

/** Downloads a whole file into memory, so that a failed download prints no partial output. */
export async function downloadWhole(
  command: Command,
  read: (transfer: TerraformTransfer, sink: (data: Uint8Array) => void) => Promise<unknown>,
): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  await withTransfer(command, (transfer) => read(transfer, (data) => parts.push(data)));
  return Buffer.concat(parts);
}
