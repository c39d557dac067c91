import { expect, it } from "vitest";
import { Role } from "../../../../client/index.js";
import { refusedField } from "../../../../model/refusal.js";
import { sql } from "../../../../server/platform/db/sql.js";
import { addPerson } from "../../../support/people.js";
import { newRig, verdictOn } from "../../../support/protocol.js";

const inPool = (value: string) => ({ case: "pool" as const, value });
const onWorkspace = (value: string) => ({ case: "workspace" as const, value });

it("gives and takes rights from the next call, by group, by name and by grant", async () => {
  const rig = await newRig();
  const { people } = rig.admin;
  const [ana, bob] = [await addPerson(rig, "ana"), await addPerson(rig, "bob")];
  const submitters = async () => {
    const verdicts = await Promise.all([ana, bob].map(({ client }) => verdictOn(rig.submit({}, client))));
    return ["ana", "bob"].filter((_, index) => verdicts[index] === "accepted").join();
  };
  const grant = () => people.createGrant({ team: "ops", role: Role.OPERATOR, place: inPool("default") });
  await people.createTeam({ name: "ops", groups: ["ana"] });
  expect(await submitters()).toBe("");
  const { id } = (await grant()).grant;
  expect(await submitters()).toBe("ana");
  expect((await people.updateTeam({ name: "ops", addMembers: ["bob"] })).team).toMatchObject({
    groups: ["ana"],
    members: ["bob"],
    people: ["ana", "bob"],
  });
  await expect(people.updateTeam({ name: "ops", removeMembers: ["ana"] })).rejects.toThrow("still be in team ops");
  await people.updateTeam({ name: "ops", groups: { names: [] } });
  expect(await submitters()).toBe("bob");
  await people.revokeGrant({ id });
  expect(await submitters()).toBe("");
  await grant();
  await people.deleteTeam({ name: "ops" });
  expect([await submitters(), (await people.listGrants({})).grants]).toEqual(["", []]);
  const { entries } = await rig.admin.audit.listAuditEntries({ search: "team." });
  expect(entries.map(({ detail }) => detail).reverse()).toEqual([
    "added group ana",
    "added member bob",
    "removed group ana",
    "it had the role operator on pool default",
  ]);
});

it("names what is wrong with a team or a grant, and stores none of it", async () => {
  const { people } = (await newRig()).admin;
  await people.createTeam({ name: "ops" });
  const grant = (team: string, place = inPool("default") as object) =>
    people.createGrant({ team, role: Role.VIEWER, place } as never);
  await grant("ops");
  const refused: [() => Promise<unknown>, string][] = [
    [() => people.createTeam({ name: "ops" }), "already exists"],
    [() => people.createTeam({ name: "new", members: ["eve"] }), 'nobody named "eve" has signed in'],
    [() => people.createTeam({ name: "new", groups: ["dev "] }), "ends with a space"],
    [() => people.listGrants({ team: "new" }), "there is no team"],
    [() => grant("new"), "there is no team"],
    [() => grant("ops"), "already has the role viewer on pool default"],
    [() => grant("ops", inPool("gpu")), "there is no pool"],
    [() => grant("ops", onWorkspace("")), "is not a pattern"],
    [() => grant("ops", onWorkspace("prod-{a,b}")), "is not a pattern"],
    [() => people.revokeGrant({ id: "grant_x" }), "no grant has the ID"],
  ];
  for (const [call, message] of refused) await expect(call()).rejects.toThrow(message);
  expect([(await people.listTeams({})).teams.length, (await people.listGrants({})).grants.length]).toEqual([1, 1]);
});

it("keeps the last person who is an admin by every route, unless it is forced", async () => {
  const rig = await newRig();
  const { client } = await addPerson(rig, "ana", { role: "admin" });
  const [{ id }] = (await client.people.listGrants({})).grants;
  const gone = await addPerson(rig, "gone", { role: "admin" });
  await rig.db.rows(sql`update people set confirmed_until = now() where id = ${gone.id}`);
  await addPerson(rig, "narrow", { role: "admin", pool: "default" }, { role: "admin", workspace: "*" });
  for (const { people } of [client, rig.admin])
    for (const change of [
      () => people.disablePerson({ name: "ana" }),
      () => people.revokeGrant({ id }),
      () => people.updateTeam({ name: "ana", groups: { names: ["typo"] } }),
      () => people.deleteTeam({ name: "ana" }),
    ])
      expect(await change().catch(refusedField)).toBe("force");
  await client.people.disablePerson({ name: "gone" });

  const bob = await addPerson(rig, "bob", { role: "admin" });
  const both = ["ana", "bob"].map((name) => verdictOn(rig.admin.people.deleteTeam({ name })));
  expect((await Promise.all(both)).sort()).toEqual(["accepted", "wrong_state"]);
  for (const name of ["ana", "bob"]) await rig.admin.people.disablePerson({ name, force: true });
  expect(await verdictOn(bob.client.tokens.whoAmI({}))).toBe("bad_token");
});

it("keeps the last admin's token, for which the admin of one pool does not stand in", async () => {
  const rig = await newRig();
  const { userId: id } = await rig.admin.tokens.whoAmI({});
  await rig.userToken("admin", ["default"]);
  await expect(rig.admin.tokens.revokeToken({ id })).rejects.toThrow("would leave nobody who is an admin");
  const { token, secret } = await rig.userToken("admin");
  const { tokens } = rig.clientFor(secret);
  await tokens.revokeToken({ id });
  expect(await verdictOn(tokens.revokeToken({ id: token.id }))).toBe("wrong_state");
  await addPerson(rig, "ana", { role: "admin" });
  expect(await verdictOn(tokens.revokeToken({ id: token.id }))).toBe("accepted");
});

it("says who can reach a workspace, with their highest role there", async () => {
  const rig = await newRig();
  const { people, pools, terraform, tokens, federation } = rig.admin;
  await pools.createPool({ name: "other" });
  await terraform.createWorkspace({ name: "prod-db" });
  const ana = await addPerson(
    rig,
    "ana",
    { role: "viewer", pool: "default" },
    { role: "operator", workspace: "prod-*" },
  );
  await addPerson(rig, "bob", { role: "admin", pool: "other" }, { role: "admin", workspace: "staging-*" });
  await addPerson(rig, "eve", { role: "planner" });
  await people.disablePerson({ name: "eve" });
  for (const name of ["prod-*", "staging-*"]) {
    const scope = { role: Role.PLANNER, workspaces: [name] };
    await tokens.createToken({ name, scope: { case: "user", value: scope } });
    const rule = { name: name.slice(0, -2), issuer: "http://127.0.0.1:1", audience: "a", subject: "s", scope };
    await federation.createTrustRule({ rule });
  }
  await ana.client.tokens.createToken({ scope: { case: "user", value: { role: Role.VIEWER } } });
  expect(await ana.client.people.getWorkspaceAccess({ workspace: "prod-db" })).toMatchObject({
    grants: [{ team: "ana" }, { team: "ana" }, { team: "eve" }],
    people: [{ name: "ana", role: Role.OPERATOR, teams: ["ana"] }],
    tokens: [
      { name: "admin", role: Role.ADMIN },
      { name: "prod-*", role: Role.PLANNER },
    ],
    trustRules: [{ name: "prod", role: Role.PLANNER }],
  });
});
