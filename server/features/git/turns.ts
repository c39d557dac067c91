import PQueue from "p-queue";

const MAX_LOOKUPS = 32;
const MAX_LOOKUPS_PER_USER = 8;

const lookups = new PQueue({ concurrency: MAX_LOOKUPS });
const lookupsByUser = new Map<string, PQueue>();

/** Runs a lookup in its turn. A user's further lookups wait apart, so slow repositories hold up only whoever named them. */
export async function takeTurn<Result>(userId: string, lookUp: () => Promise<Result>): Promise<Result> {
  let own = lookupsByUser.get(userId);
  if (!own) {
    own = new PQueue({ concurrency: MAX_LOOKUPS_PER_USER });
    own.once("idle", () => lookupsByUser.delete(userId));
    lookupsByUser.set(userId, own);
  }
  return own.add(() => lookups.add(lookUp));
}
