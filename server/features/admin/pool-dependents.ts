import { counted } from "../../../model/units.js";
import { as } from "../../platform/db/columns.js";
import type { Queries } from "../../platform/db/database.js";
import { sql } from "../../platform/db/sql.js";

const MAX_NAMES_SHOWN = 20;

/**
 * Describes what the database would delete along with the pool, as in "2 secrets (a, b) and 1 webhook (chat)". Returns
 * an empty string if that is nothing.
 */
export async function describePoolDependents(db: Queries, pool: string): Promise<string> {
  const namesByNoun = await db.one(sql`
    select array(select name::text from secrets where pool = ${pool} order by name) ${as("secret", "text[]")},
      array(select name::text from variable_sets where pool = ${pool} order by name) ${as("variable_set", "text[]")},
      array(select coalesce(nullif(name, ''), origin) from webhooks where pool = ${pool} order by created_at)
        ${as("webhook", "text[]")},
      array(select name::text from policies where pool = ${pool} order by name) ${as("policy", "text[]")},
      array(select role || ' for ' || team from grants where pool = ${pool} order by team, id) ${as("grant", "text[]")}`);
  return Object.entries(namesByNoun)
    .filter(([, names]) => names.length > 0)
    .map(([noun, names]) => {
      const shown = names.length > MAX_NAMES_SHOWN ? [...names.slice(0, MAX_NAMES_SHOWN), "..."] : names;
      return `${counted(names.length, noun.replace("variableSet", "variable set"))} (${shown.join(", ")})`;
    })
    .join(" and ");
}
