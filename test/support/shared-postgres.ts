import type { TestProject } from "vitest/node";
import { Lab } from "./lab.js";
import { Postgres } from "./postgres.js";

/** One PostgreSQL for the whole run, in which each test makes a database of its own. */
export default async function setup(project: TestProject) {
  const lab = new Lab();
  project.provide("postgresUrl" as never, (await Postgres.create(lab)).url as never);
  return () => lab.close();
}
