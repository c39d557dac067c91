import { expect, it } from "vitest";
import { sql } from "../../../../server/platform/db/sql.js";
import { needsProgram } from "../../../support/fixtures.js";
import { NO_DELETES, needsConftest } from "../../../support/policies.js";
import { newPolicyRig } from "../../../support/policy-rig.js";
import { addRepo, newGitHub, syncRepos } from "../../../support/repos.js";

it("keeps a pull request's status in step with the policies as they are now", async (context) => {
  needsConftest(context);
  needsProgram(context, "git");
  const { rig, admin, set, check, finish } = await newPolicyRig();
  const hosted = await newGitHub(rig.lab);
  await hosted.push("main", { "main.tf": "" });
  await addRepo(rig, hosted);
  await admin.terraform.updateWorkspace({ name: "w", settings: { repo: { name: "infra" } } });
  await syncRepos(rig);
  const commit = await hosted.push("topic", { "main.tf": "# new" });
  await hosted.openPull("topic");
  await syncRepos(rig);
  await finish({ resource_changes: [{ address: "db.main", change: { actions: ["delete"] } }] });
  const readState = async () => {
    await rig.db.rows(sql`update plans set report_at = now() where report_at is not null`);
    await syncRepos(rig);
    return (await hosted.readStatuses(commit))["muster/plan"].state;
  };
  expect(await readState()).toBe("success");

  await set("keep", NO_DELETES);
  expect(await readState()).toBe("pending");
  await check();
  expect(await readState()).toBe("failure");
  await admin.policies.deletePolicy({ name: "keep" });
  expect(await readState()).toBe("success");
});
