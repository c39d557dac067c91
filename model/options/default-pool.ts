export const DEFAULT_POOL_HELP = "default: MUSTER_POOL, or the token's only pool, or default";
