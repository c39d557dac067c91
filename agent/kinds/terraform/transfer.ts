import { TerraformTransfer } from "../../../client/terraform/transfer.js";
import { channelOptionsOf } from "../../attempts/files.js";
import type { Site } from "../kind.js";

export function transferOf(site: Site): TerraformTransfer {
  return new TerraformTransfer(site.transport, channelOptionsOf(site));
}
