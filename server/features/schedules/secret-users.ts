import { listUsedSecrets } from "../../../model/secrets.js";
import type { FindSecretUsers } from "../../base/secrets/secrets.js";
import { findSpecOutline } from "../../core/state/specs.js";
import { selectSchedules } from "./store.js";

export const findSchedulesUsing: FindSecretUsers = async (tx, { pool, name }) => {
  const users: string[] = [];
  for (const schedule of await selectSchedules(tx)) {
    const ids = schedule.pools.includes(pool) ? schedule.specIds : [];
    const specs = await Promise.all(ids.map((id) => findSpecOutline(tx, id)));
    if (specs.some((spec) => spec.pool === pool && listUsedSecrets(spec).some((use) => use.name === name)))
      users.push(`schedule ${schedule.name}`);
  }
  return users;
};
