// Walks the graph in which each trigger is an edge from a workspace to one that it comes after.

export interface Edge {
  workspace: string;
  upstream: string;
}

/**
 * Returns every workspace that `start` comes after, directly or not, nearest first. Each maps to the workspace through
 * which it was reached.
 */
export function findAncestors(edges: Edge[], start: string): Map<string, string> {
  const upstreams = new Map<string, string[]>();
  for (const { workspace, upstream } of edges)
    upstreams.set(workspace, [...(upstreams.get(workspace) ?? []), upstream]);
  const reachedFrom = new Map<string, string>();
  const queue = [start];
  for (const workspace of queue) {
    for (const upstream of upstreams.get(workspace) ?? []) {
      if (reachedFrom.has(upstream)) continue;
      reachedFrom.set(upstream, workspace);
      queue.push(upstream);
    }
  }
  return reachedFrom;
}

/** Returns a shortest path from the workspace back to itself, in which each comes after the next, if there is one. */
export function findCycle(edges: Edge[], workspace: string): string[] | undefined {
  const reachedFrom = findAncestors(edges, workspace);
  if (!reachedFrom.has(workspace)) return undefined;
  const path = [workspace];
  for (let at = reachedFrom.get(workspace); at !== undefined && at !== workspace; at = reachedFrom.get(at))
    path.unshift(at);
  return [workspace, ...path];
}
