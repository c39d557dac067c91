// Where a root module keeps its state. The CLI reads this from a folder, and the server from a commit.
import type { Block } from "../../../../model/hcl.js";
import { refusal } from "../../../../model/refusal.js";
import { sortInReadingOrder } from "../../../../model/terraform-module.js";
import { quoted } from "../../../../model/text.js";
import { Engine } from "../../../../proto/gen/muster/v1/job_pb.js";
import type { SourceFile } from "./tree.js";

interface Destination {
  name: string;
  engine: Engine | undefined;
  hasState: boolean;
  /** This server's host and port, as its users know it. */
  host: string;
}

/** Refuses a cloud block whose state is elsewhere, since a plan from Muster's would create everything a second time. */
export function readBackendOptions(files: SourceFile[], { name, engine, hasState, host }: Destination) {
  const unread = files.find(({ blocks }) => !blocks);
  if (unread)
    throw refusal(
      "invalid",
      `${quoted(unread.path)} is malformed, or too large for the server to look for a backend in`,
    );
  const byPath = new Map(files.map(({ path, blocks }) => [path, blocks ?? []]));
  const paths = sortInReadingOrder([...byPath.keys()], engine === Engine.TERRAFORM ? "terraform" : "tofu");
  const backend = paths
    .flatMap((path) => byPath.get(path) ?? [])
    .flatMap(({ type, blocks }) => (type === "terraform" ? blocks : []))
    .findLast(({ type }) => type === "backend" || type === "cloud");
  if (!backend || !isCloudBlock(backend)) return { ownBackend: backend !== undefined, cloudHostname: "" };

  const hostname = backend.attributes.get("hostname")?.toLowerCase().replace(/:443$/, "");
  const named = backend.blocks.findLast(({ type }) => type === "workspaces")?.attributes.get("name");
  if (named && named !== name)
    throw refusal(
      "invalid",
      `its cloud block names the workspace ${quoted(named)}, and not ${name}; change one of the two`,
    );
  if (hostname !== host && !hasState) {
    const problem = `its cloud block does not name ${host}, and workspace ${name} has no state`;
    throw refusal("invalid", `${problem}; import the state, or give the block that hostname`);
  }
  // The agent gives this host the job's token, so it is never one that the repository names.
  return { ownBackend: false, cloudHostname: host };
}

function isCloudBlock({ type, labels }: Block): boolean {
  return type === "cloud" || labels[0] === "remote";
}
