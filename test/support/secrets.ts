import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import type { Muster } from "../../client/index.js";

export function setSecret({ secrets }: Muster, name: string, value: string | Buffer, pool = "") {
  return secrets.setSecret({ pool, name, value: Buffer.from(value) });
}

/** The part of a spec that gives a job these secrets, each in the variable of its name. */
export function using(...names: string[]) {
  return { secrets: names.map((name) => ({ variable: name, name })) };
}

/** Every row of the database, with the bytes in them spelled out too. */
export async function dumpOf({ backups }: Muster) {
  async function* chunks() {
    for await (const { chunk } of backups.backup({})) yield chunk;
  }
  const rows = gunzipSync(await buffer(chunks())).toString();
  return rows.replace(/\\\\x([0-9a-f]+)/g, (_bytea, hex) => Buffer.from(hex, "hex").toString("latin1"));
}
