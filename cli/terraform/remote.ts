import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { present } from "../../client/job-client.js";
import { findEndpoint } from "../../client/login.js";
import { TerraformTransfer } from "../../client/terraform/transfer.js";
import { openConnection } from "../../client/transport.js";
import type { Plan, Workspace } from "../../proto/gen/muster/v1/terraform_service_pb.js";
import { showingTransfer } from "../output/transfer-line.js";
import { caCertOf } from "../remote.js";
import { flagOf } from "../settings.js";

const RETRY_MS = 10_000;

export async function getWorkspace(muster: Muster, name: string): Promise<Workspace> {
  return present((await muster.terraform.getWorkspace({ name })).workspace);
}

/** `id` is that of the plan's job, or of its apply. */
export async function getPlan(muster: Muster, id: string): Promise<Plan> {
  return present((await muster.terraform.getPlan({ id })).plan);
}

/** Moves a state or a plan's file, and shows how that is going. */
export function transferring<T>(command: Command, work: (transfer: TerraformTransfer) => Promise<T>): Promise<T> {
  const given = { url: flagOf(command, "url"), token: flagOf(command, "token"), caCert: caCertOf(command) };
  const endpoint = findEndpoint(given);
  const { transport, close } = openConnection(endpoint);
  return showingTransfer((onProgress) =>
    work(new TerraformTransfer(transport, { url: endpoint.url, retryForMs: RETRY_MS, onProgress })),
  ).finally(close);
}

/** A whole file, so that a failure prints no part of one. */
export async function downloaded(
  command: Command,
  read: (transfer: TerraformTransfer, sink: (data: Uint8Array) => void) => Promise<unknown>,
): Promise<Buffer> {
  const parts: Uint8Array[] = [];
  await transferring(command, (transfer) => read(transfer, (data) => parts.push(data)));
  return Buffer.concat(parts);
}
