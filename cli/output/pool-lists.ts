import type { DescMessage, MessageShape } from "@bufbuild/protobuf";
import type { Muster } from "../../client/connect.js";
import type { OutputOptions } from "../flags/remote.js";
import { printList, type ResourceView } from "./print.js";

/** Prints things that belong to whole pools. To someone with no right on any, an empty list must not say there are none. */
export async function printPoolList<Schema extends DescMessage>(
  muster: Muster,
  view: ResourceView<Schema>,
  items: MessageShape<Schema>[],
  options: OutputOptions,
): Promise<void> {
  const rights = items.length > 0 || options.json ? [] : (await muster.tokens.whoAmI({})).rights;
  const hasOnlyWorkspaces = rights.length > 0 && rights.every(({ workspacePatterns }) => workspacePatterns.length > 0);
  const none = "this list needs a right on a pool, and yours are on workspaces only; see: muster whoami";
  printList(hasOnlyWorkspaces ? { ...view, none } : view, items, options);
}
