import { writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { Role } from "../../client/index.js";
import { sql } from "../../server/platform/db/sql.js";
import { newIssuer, RUNNER_SECRET, SUBJECT } from "../support/issuer.js";
import { addPerson } from "../support/people.js";
import { newRig, type Rig } from "../support/protocol.js";
import { ADMIN_TOKEN } from "../support/server.js";
import { until } from "../support/until.js";

const TRUE = { kind: { case: "command" as const, value: { argv: ["true"] } } };

function createRunner({ lab, url }: Rig, env: Record<string, string> = { MUSTER_TOKEN: ADMIN_TOKEN }) {
  return (line: string) => lab.muster(line.split(" "), { env: { MUSTER_URL: url, ...env } }).finished;
}

it("manages teams, grants and people from the command line", async () => {
  const rig = await newRig();
  const run = createRunner(rig);
  const ana = await addPerson(rig, "ana");
  await rig.admin.terraform.createWorkspace({ name: "staging-db" });
  expect((await run("team create ops --group cn=ops,Ana")).stderr).toContain('"cn=ops,Ana"; did you mean --group ana?');
  await expect(rig.admin.people.enablePerson({ name: "ANA" })).rejects.toThrow("did you mean ana?");
  expect((await run("team set ops --member ana --no-groups")).stderr).toContain(
    "removed group cn=ops,Ana; added member ana",
  );
  const [everywhere, typo] = await Promise.all([
    run("grant admin --team ops --every-pool --json"),
    run("grant admin --team ops --workspace stagin-*"),
  ]);
  expect(typo.stderr).toContain('no workspace matches "stagin-*" so far');
  const { id } = JSON.parse(everywhere.stdout);
  await ana.client.schedules.createSchedule({ name: "nightly", cron: "@daily", jobs: [TRUE] });
  const job = await rig.submit({}, ana.client);

  const [revoke, access, users] = await Promise.all(
    [`grant revoke ${id.slice(6, -1)}`, "tf workspace access staging-db", "user list"].map(run),
  );
  expect(revoke).toMatchObject({ code: 1, stderr: expect.stringContaining("or add --force") });
  expect(access.stdout).toMatch(/^person +ana +admin +ops$/m);
  expect(users.stdout).toMatch(/^ana +active .* ana, ops +ana$/m);
  expect((await run("user disable ana --force --cancel-jobs")).stderr).toMatch(/hand-over nightly.*canceled 1 job/s);
  expect((await rig.job(job)).is).toBe("canceled");
  expect((await run("schedule hand-over nightly")).stderr).toContain("admin now owns schedule nightly");
});

it("lets jobs of GitHub Actions, GitLab and Kubernetes call with no stored token", async () => {
  const rig = await newRig();
  const { lab, url, admin } = rig;
  const [github, cluster] = [await newIssuer(lab), await newIssuer(lab)];
  const conditions = { issuer: github.url, audience: url, subject: SUBJECT };
  const rule = { name: "ci", ...conditions, scope: { role: Role.OPERATOR }, lifetime: { seconds: 6n } };
  await admin.federation.createTrustRule({ rule });
  // This is how PowerShell saves what kubectl prints.
  writeFileSync(lab.path("keys.json"), `\ufeff${JSON.stringify({ keys: [cluster.key.jwk] }, null, 2)}\r\n`, "utf16le");
  const pod = { iss: "kubernetes/serviceaccount", aud: [url], sub: "system:serviceaccount:ci:deployer" };
  writeFileSync(lab.path("token"), `${await cluster.sign({ ...pod, "kubernetes.io": { namespace: "ci" } })}\n`);
  const flags = `--issuer ${pod.iss} --audience ${url} --subject ${pod.sub} --claim /kubernetes.io/namespace=ci`;
  expect((await createRunner(rig)(`trust create pods ${flags} --jwks keys.json --role viewer`)).code).toBe(0);

  const inGitHub = createRunner(rig, {
    ACTIONS_ID_TOKEN_REQUEST_URL: `${github.url}/token?api-version=2.0`,
    ACTIONS_ID_TOKEN_REQUEST_TOKEN: RUNNER_SECRET,
  });
  const job = await rig.submit();
  const waiting = inGitHub(`job wait ${job}`);
  const [mistyped, inPod, printed, refused] = await Promise.all([
    createRunner(rig)(`trust create typo --issuer ${github.url}/wrong --audience a --subject s --role viewer`),
    createRunner(rig, { MUSTER_OIDC_TOKEN_FILE: lab.path("token") })("job list"),
    createRunner(rig, { MUSTER_OIDC_TOKEN: await cluster.sign({ ...pod, "kubernetes.io": { namespace: "ci" } }) })(
      "token exchange",
    ),
    createRunner(rig, { MUSTER_OIDC_TOKEN: await github.sign({ aud: "typo" }) })("run -- true"),
  ]);
  expect(mistyped.stderr).toMatch(/cannot get the issuer's keys: .*\/wrong\/.* it answered 503/);
  expect(inPod.stdout).toContain(job);
  expect((await rig.clientFor(printed.stdout).tokens.whoAmI({})).userName).toBe("pods");
  expect(refused).toMatchObject({ code: 125, stderr: expect.stringContaining('aud "typo"') });
  await until("the waiting command has renewed its token", () =>
    rig.db.first(sql`select 1 from tokens where name = 'ci' and expires_at > created_at + interval '6 seconds'`),
  );
  await admin.jobs.cancelJobs({ ids: [job] });
  expect((await waiting).code).toBe(130);
});
