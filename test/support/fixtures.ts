import { existsSync } from "node:fs";
import { join } from "node:path";
import { inject, onTestFailed, onTestFinished, type TestContext } from "vitest";
import { Lab } from "./lab.js";
import { createDatabase, query } from "./postgres.js";
import { type ServerOptions, TestServer } from "./server.js";

/** Deleting an installation's 25,000 files takes minutes on a busy disk that discards each file's blocks at once. */
const CLOSE_MS = 600_000;

/** A lab that closes when the current test ends. */
export function newLab() {
  const lab = new Lab();
  onTestFailed(() => console.error(lab.transcript()));
  onTestFinished(() => lab.close(), CLOSE_MS);
  return lab;
}

/** A database in the run's shared PostgreSQL. Copying the schema is quicker than migrating. */
export async function newDatabase(lab: Lab, content: "empty" | "migrated" = "empty") {
  const shared: string = inject("postgresUrl" as never);
  const template = content === "migrated" ? inject("migratedTemplate" as never) : undefined;
  const url = await createDatabase(shared, template, "file_copy");
  lab.onClose(() => query(shared, `drop database ${url.split("/").at(-1)} with (force)`));
  return url;
}

/** A lab with a server on a database of its own. */
export async function newServer(options: ServerOptions = {}) {
  const lab = newLab();
  const databaseUrl = await newDatabase(lab, "migrated");
  return { lab, databaseUrl, server: await TestServer.create(lab, { databaseUrl, ...options }) };
}

/** Skips the test with its reason, except in CI, where nothing may be missing. */
export function needs({ skip }: Pick<TestContext, "skip">, isThere: unknown, what: string) {
  if (isThere) return;
  if (process.env.CI) throw new Error(`CI needs ${what}`);
  skip(`needs ${what}`);
}

/** Returns the program's path. */
export function needsProgram(context: Pick<TestContext, "skip">, name: string) {
  const path = programPath(name);
  needs(context, path, `${name} on the PATH`);
  return path as string;
}

export function programPath(name: string) {
  const folders = [...(process.env.PATH ?? "").split(":"), "/usr/sbin", "/sbin"];
  return folders.map((folder) => join(folder, name)).find(existsSync);
}
