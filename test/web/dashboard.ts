import type { Page } from "playwright-core";
import { afterAll, expect, type TestContext } from "vitest";
import { launchBrowser, Tab, type TabOptions } from "../support/browser.js";
import { needsProgram, newDatabase } from "../support/fixtures.js";
import { Lab } from "../support/lab.js";
import { ADMIN_TOKEN } from "../support/server.js";

/** One server and one browser for a whole file, started by the first test that opens a tab. */
export function sharedDashboard<Site extends { url: string }>(start: (lab: Lab, databaseUrl: string) => Promise<Site>) {
  const lab = new Lab();
  afterAll(() => lab.close());
  const startBoth = async (chromium: string) => {
    const browser = await launchBrowser(chromium);
    lab.onClose(() => browser.close());
    return { browser, site: await start(lab, await newDatabase(lab, "migrated")) };
  };
  let started: ReturnType<typeof startBoth> | undefined;

  return async (context: TestContext, options: TabOptions | ((site: Site) => TabOptions) = {}) => {
    const chromium = needsProgram(context, "chromium");
    started ??= startBoth(chromium);
    const { browser, site } = await started;
    const given = typeof options === "function" ? options(site) : options;
    const tab = await Tab.open(browser, site.url, { token: ADMIN_TOKEN, ...given });
    context.onTestFinished(() => tab.close());
    return { ...site, lab, tab, page: tab.page, ...gestures(tab) };
  };
}

function gestures(tab: Tab) {
  const { page } = tab;
  const press = (name: string) => page.getByRole("button", { name, exact: true }).click();
  return {
    press,
    follow: (name: string) => page.getByRole("link", { name, exact: true }).click(),
    sees: (text: string | RegExp) => page.locator("main").getByText(text).first().waitFor(),
    /** Waits for the state beside the page's title. */
    stateIs: (state: string) => page.locator("h1 + .badge", { hasText: state }).waitFor(),
    row: (text: string) => page.getByRole("row").filter({ hasText: text }),
    fill: (values: Record<string, string>) => fill(page, values),
    /** Presses a button, and then the one that agrees in its dialog. */
    async confirm(button: string, verb: string) {
      await press(button);
      await page.getByRole("dialog").getByRole("button", { name: verb }).click();
      await page.getByRole("dialog").waitFor({ state: "hidden" });
    },
    isAccessible: async () => expect(await tab.violations()).toEqual([]),
  };
}

async function fill(page: Page, values: Record<string, string>) {
  for (const [label, value] of Object.entries(values)) await page.getByLabel(label, { exact: true }).fill(value);
}
