import { useState } from "preact/hooks";
import type { RoleName } from "../../model/roles.js";
import { useAddress } from "../data/address.js";
import { client } from "../data/client.js";
import { SLOW_POLL_MS, useLive } from "../data/live.js";
import { hasRole, hasRoleInPool, listPoolRights, ownsServer } from "../data/rights.js";

interface PoolFieldProps {
  /** Only the pools in which the user has this role are offered. */
  needs: RoleName;
  initial?: string;
  /** Offers an admin of every pool "All pools", whose value is the empty name. */
  orAll?: boolean;
}

export function PoolField({ needs, initial, orAll }: PoolFieldProps) {
  const offersAll = orAll && ownsServer();
  const isOffered = (name?: string | null) => Boolean(name && hasRole(needs, { pool: name }));
  const candidates = [initial, "default", ...listPoolRights(needs).map((right) => right.pool)];
  const [pool, setPool] = useState(offersAll ? "" : (candidates.find(isOffered) ?? ""));
  const names = usePoolNames().filter(isOffered);
  return (
    <div class="field">
      <label for="pool-field">Pool</label>
      <select id="pool-field" name="pool" value={pool} onChange={(event) => setPool(event.currentTarget.value)}>
        <PoolOptions names={names} chosen={pool} orAll={offersAll} />
      </select>
    </div>
  );
}

export function PoolFilter() {
  const { query, go, linkWith } = useAddress();
  const names = usePoolNames();
  if (!hasRoleInPool("viewer")) return null;
  return (
    <select
      aria-label="Filter by pool"
      value={query.pool ?? ""}
      onChange={(event) => go(linkWith({ pool: event.currentTarget.value }))}
    >
      <PoolOptions names={names} chosen={query.pool ?? ""} orAll />
    </select>
  );
}

export function usePoolNames(): string[] {
  const { data } = useLive((call) => client.pools.listPools({}, call), [], SLOW_POLL_MS);
  return data?.pools.map(({ name }) => name) ?? [];
}

function PoolOptions({ names, chosen, orAll }: { names: string[]; chosen: string; orAll?: boolean }) {
  const options = new Set([...(orAll ? [""] : []), ...names, chosen]);
  return (
    <>
      {[...options].map((name) => (
        <option key={name} value={name} selected={name === chosen}>
          {name || "All pools"}
        </option>
      ))}
    </>
  );
}
