import { TerraformTransfer } from "../../../client/terraform/transfer.js";
import type { Site } from "../kind.js";

/** It waits for as long as the server is away. */
export function transferOf({ transport, jobToken, signal }: Site): TerraformTransfer {
  return new TerraformTransfer(transport, { url: "", token: jobToken, retryForMs: Number.POSITIVE_INFINITY, signal });
}
