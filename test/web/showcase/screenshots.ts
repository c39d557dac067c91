// Retakes the README's picture, or with a folder, one of every page in each look:
//   npm run build && npx tsx test/web/showcase/screenshots.ts [FOLDER]
import { join } from "node:path";
import { launchBrowser, Tab } from "../../support/browser.js";
import { programPath } from "../../support/fixtures.js";
import { Lab, ROOT } from "../../support/lab.js";
import { createDatabase, Postgres } from "../../support/postgres.js";
import { startShowcase } from "./showcase.js";

const DESKTOP = { width: 1360, height: 1115 };
const LOOKS = {
  light: { viewport: DESKTOP, colorScheme: "light" },
  dark: { viewport: DESKTOP, colorScheme: "dark" },
  phone: { viewport: { width: 390, height: 844 }, hasTouch: true, isMobile: true },
} as const;

const [folder] = process.argv.slice(2);
const lab = new Lab();
try {
  const { url, pages, tokens } = await startShowcase(lab, await createDatabase((await Postgres.create(lab)).url));
  const browser = await launchBrowser(programPath("chromium") ?? "chromium");
  lab.onClose(() => browser.close());
  const visits = folder
    ? [
        [tokens.admin, pages],
        [tokens.developer, { "overview-of-workspaces": pages.overview }],
      ]
    : [[tokens.admin, { overview: pages.overview }]];
  for (const [look, options] of Object.entries(folder ? LOOKS : { light: LOOKS.light })) {
    for (const [token, addresses] of visits) {
      const tab = await Tab.open(browser, url, { token, ...options });
      for (const [name, address] of Object.entries(addresses)) {
        await tab.visit(address);
        const path = folder ? join(folder, `${name}-${look}.png`) : join(ROOT, "docs/dashboard.png");
        await tab.page.screenshot({ path, fullPage: true });
      }
      await tab.close();
    }
  }
} finally {
  await lab.close();
}
