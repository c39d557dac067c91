import { pino } from "pino";
import { expect, it } from "vitest";
import { as, columns, json } from "../../../../server/platform/db/columns.js";
import { openDatabase } from "../../../../server/platform/db/open.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { newDatabase, newLab } from "../../../support/fixtures.js";

async function open() {
  const lab = newLab();
  const { db, close } = await openDatabase({ url: await newDatabase(lab, "migrated") }, pino({ level: "silent" }));
  lab.onClose(close);
  return db;
}

it("returns the declared columns, under camelCase keys", async () => {
  const db = await open();
  const pool = sql`${columns("pools p", "name as pool_name, strategy")}, array[1, 2] ${as("numbers", "integer[]")}`;
  const expected = { poolName: "default", strategy: "balance", numbers: [1, 2] };
  expect(await db.one(sql`select ${pool} from pools p`)).toEqual(expected);
  expect(await db.one(sql`select ${pool.from("sub")} from (select ${pool} from pools p) sub`)).toEqual(expected);
  expect(await db.first(sql`select ${pool} from pools p where false`)).toBeUndefined();
  expect(Object.keys(await db.one(sql`select ${columns("pools")} from pools`))).toEqual([
    "name",
    "description",
    "strategy",
    "createdAt",
    "maxPerUser",
    "maxPriority",
  ]);

  const token = columns("tokens t", "id").nullable();
  expect(await db.one(sql`select ${token} from pools left join tokens t on false`)).toEqual({ id: null });
  const inner = columns("pools", "name").untyped();
  const names = sql`select json_agg(name) ${as("names", json())} from (select ${inner} from pools) p`;
  expect(await db.one(names)).toEqual({ names: ["default"] });
});

it("fails a test whose statement returns something other than it declares", async () => {
  const db = await open();
  for (const [statement, problem] of [
    [
      sql`select sum(1::bigint) ${as("total", "bigint")}`,
      "total is declared as bigint, and has the type with OID 1700",
    ],
    [sql`select max(name) ${as("name", "pools.name")} from pools where false`, "name is declared as text, and is null"],
    [sql`select 'x' ${as("phase", "'plan' | 'apply'")}`, "phase is declared as 'plan' | 'apply', and is x"],
    [sql`select ${columns("tokens t", "id")} from pools left join tokens t on false`, "id is declared as text"],
    [sql`select ${columns("leadership", "holder").notNull("holder")} from leadership`, "holder is declared as text,"],
    [sql`select ${columns("pools", "name")}, strategy from pools`, "strategy is not declared"],
    [sql`select ${columns("pools", "name")}, ${columns("pools", "name")} from pools`, "name is in the result twice"],
    [sql`select from (select ${columns("pools", "name")} from pools) p`, "name is not in the result"],
  ] as const) {
    await expect(db.rows(statement)).rejects.toThrow(problem);
    await expect(db.transaction((tx) => tx.rows(statement))).rejects.toThrow(problem);
  }
});
