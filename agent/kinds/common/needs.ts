import { listArtifacts, receiveArtifacts } from "../../../client/files/artifacts.js";
import type { TransferChannel } from "../../../client/files/channel.js";
import { type ArchiveOrigin, CollisionError } from "../../../client/files/origins.js";
import { quotePath, type RawPath } from "../../../client/files/paths.js";
import type { Unpacker } from "../../../client/files/unpack.js";
import { isBatchId } from "../../../model/ids.js";
import { normalizeFolder, splitSubfolder } from "../../../model/subfolders.js";

interface Need {
  id: string;
  folder?: string;
  /** The job's other needs that this need itself depends on, directly or not. */
  upstream: Set<string>;
}

/** The origin of one needed job's artifacts. They may replace inputs, and the artifacts of jobs upstream of it. */
class NeededJob implements ArchiveOrigin {
  readonly remedy: string;

  constructor(
    readonly name: string,
    readonly need: Need,
  ) {
    const gets = isBatchId(need.id) ? "each member" : "one";
    this.remedy = `give ${gets} a folder of its own, with --needs ID:DIR, or NAME:DIR in a job file`;
  }

  supersedes(other: ArchiveOrigin): boolean {
    if (!(other instanceof NeededJob)) return true;
    return this.need.upstream.has(other.need.id) || this.need.upstream.has(other.name);
  }
}

/** The members of a batch that was needed without a folder have different files at one path. */
export class MembersDifferError extends Error {
  constructor(
    readonly batchId: string,
    path: RawPath,
  ) {
    super(`${quotePath(path)} differs between the members of ${batchId}`);
  }
}

/** Unpacks the artifacts of each need, which is an ID or ID:DIR. */
export async function receiveNeeds(channel: TransferChannel, given: string[], unpacker: Unpacker): Promise<void> {
  const needs: Need[] = [];
  for (const { source: id, folder } of given.map((need) => splitSubfolder(need)))
    needs.push({ id, folder, upstream: new Set(given.length > 1 ? await fetchUpstream(channel, id) : []) });
  // The last job of a chain is unpacked first, so that the files which it replaces are never compared with each other.
  needs.sort((a, b) => b.upstream.size - a.upstream.size);
  for (const need of needs) {
    for await (const artifacts of listArtifacts(channel, need.id)) {
      const hasMemberFolders = need.folder !== undefined && isBatchId(need.id);
      const under = normalizeFolder(hasMemberFolders ? `${need.folder}/${artifacts.memberIndex}` : need.folder);
      const origin = new NeededJob(artifacts.jobId, need);
      await receiveArtifacts(channel, artifacts, unpacker, { under, origin }).catch((error) => {
        const { cause } = error;
        const isAmongMembers =
          cause instanceof CollisionError && cause.first instanceof NeededJob && cause.first.need === need;
        throw isAmongMembers ? new MembersDifferError(need.id, cause.path) : error;
      });
    }
  }
}

async function fetchUpstream(channel: TransferChannel, id: string): Promise<string[]> {
  const request = { id, withUpstream: true };
  const page = await channel.withRetries(() => channel.call((files, options) => files.listArtifacts(request, options)));
  return page.upstreamIds;
}
