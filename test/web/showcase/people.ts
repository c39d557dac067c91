import { pino } from "pino";
import { connect, Role } from "../../../client/index.js";
import { openDatabase } from "../../../server/platform/db/open.js";
import { addPerson } from "../../support/people.js";
import { query } from "../../support/postgres.js";
import type { TestServer } from "../../support/server.js";

/** What `addPerson` needs, for a server that runs as a process. */
export async function openPeopleRig({ lab, url, options }: TestServer) {
  const { db, close } = await openDatabase({ url: options.databaseUrl }, pino({ level: "silent" }));
  lab.onClose(close);
  const clientFor = (token: string) => {
    const client = connect({ url, token });
    lab.onClose(client.close);
    return client;
  };
  return { db, clientFor };
}

/** Adds people with their teams, and a trust rule. It returns the token of someone who has rights only on workspaces. */
export async function addStaff(server: TestServer) {
  const { people, federation } = server.client;
  const rig = await openPeopleRig(server);
  const groups = { ana: "sre", ben: "web", chidi: "web", dana: "sales", emil: "web" };
  const staff = {};
  for (const [name, group] of Object.entries(groups)) {
    staff[name] = await addPerson(rig, name);
    await people.deleteTeam({ name });
    const update = `update people set groups = '{acme:${group}}', email = '${name}@example.com' where name = '${name}'`;
    await query(server.options.databaseUrl, update);
  }
  await people.createTeam({ name: "platform", groups: ["acme:sre"] });
  await people.createTeam({ name: "storefront", groups: ["acme:web"] });
  await people.createTeam({ name: "release", members: ["chidi", "emil"] });
  for (const [team, role, place] of [
    ["platform", Role.ADMIN, { case: "everyPool", value: true }],
    ["storefront", Role.PLANNER, { case: "workspace", value: "storefront-*" }],
    ["storefront", Role.OPERATOR, { case: "workspace", value: "*-staging" }],
    ["release", Role.OPERATOR, { case: "pool", value: "default" }],
  ] as const)
    await people.createGrant({ team, role, place });
  await staff.emil.client.schedules.createSchedule({
    name: "weekly-report",
    cron: "0 6 * * 1",
    jobs: [{ pool: "default", kind: { case: "command", value: { argv: ["report"] } } }],
  });
  await people.disablePerson({ name: "emil" });
  await federation.createTrustRule({
    rule: {
      name: "storefront-ci",
      issuer: "https://ci.example.com",
      audience: "https://muster.example.com",
      subject: "repo:acme/storefront:*",
      claims: { ref_type: "branch" },
      scope: { role: Role.PLANNER, workspaces: ["storefront-*"] },
    },
  });
  return staff.ben.secret;
}
