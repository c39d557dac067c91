import { expect, it } from "vitest";
import { launchBrowser, Tab } from "../support/browser.js";
import { needsProgram } from "../support/fixtures.js";
import { NO_DELETES, needsConftest } from "../support/policies.js";
import { newPolicyRig } from "../support/policy-rig.js";
import { ADMIN_TOKEN } from "../support/server.js";

it("lists policies, shows why a plan is blocked, and takes an admin's reason to apply it", async (context) => {
  needsConftest(context);
  const program = needsProgram(context, "chromium");
  const tf = await newPolicyRig();
  const browser = await launchBrowser(program);
  tf.rig.lab.onClose(() => browser.close());
  await tf.set("no-deletes", NO_DELETES);
  const id = await tf.plan({ resource_changes: [{ address: "<b>db</b>", change: { actions: ["delete"] } }] });
  await tf.check();

  const tab = await Tab.open(browser, tf.rig.url, { token: ADMIN_TOKEN });
  const { page } = tab;
  const card = page.getByRole("region", { name: "Policies" });
  await tab.visit("workspaces");
  expect(await card.innerText()).toMatch(/no-deletes.*Mandatory.*Every pool/s);
  await page.getByRole("link", { name: "Blocked by policy" }).click();
  await card.getByText("<b>db</b> must not be destroyed").waitFor();
  expect(await page.getByRole("button", { name: "Apply", exact: true }).count()).toBe(0);
  expect(await tab.violations()).toEqual([]);

  await page.getByRole("button", { name: "Override and apply" }).click();
  await page.getByLabel("Reason").fill("it has moved");
  await page.keyboard.press("Enter");
  await page.getByText("Policies were overridden by admin: it has moved").waitFor();
  expect((await tf.planOf(id)).applyId).not.toBe("");
  await tab.close();
});
