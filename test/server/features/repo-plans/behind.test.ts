import { expect, it } from "vitest";
import { needsProgram } from "../../../support/fixtures.js";
import { newLifecycleRig } from "../../../support/lifecycle-rig.js";
import { addRepo, newGitHub, syncRepos } from "../../../support/repos.js";

it("shows a workspace as behind its branch from when a merge's plan goes stale until it is planned again", async (context) => {
  needsProgram(context, "git");
  const { rig, admin, start, finishPlan, workspace } = await newLifecycleRig();
  const hosted = await newGitHub(rig.lab);
  await hosted.push("main", { "main.tf": "" });
  await addRepo(rig, hosted);
  await admin.terraform.updateWorkspace({ name: "w", settings: { repo: { name: "infra" } } });
  await syncRepos(rig);
  await hosted.push("main", { "main.tf": "# new" });
  await syncRepos(rig);
  await finishPlan(await start());
  expect((await workspace()).behindBranch).toBe(false);
  const variableSet = { name: "s", workspacePatterns: ["*"], values: { env: { A: "1" } } };
  await admin.variableSets.createVariableSet({ variableSet });
  expect((await workspace()).behindBranch).toBe(true);
  await admin.terraform.planBranch({ workspace: "w" });
  expect((await workspace()).behindBranch).toBe(false);
});
