import { readFileSync, writeFileSync } from "node:fs";
import { expect, it } from "vitest";
import { launchBrowser, Tab } from "../../support/browser.js";
import { needsProgram, newServer } from "../../support/fixtures.js";
import { ADMIN_TOKEN, gate } from "../../support/server.js";
import { nextFrames } from "../layout.js";

const HOSTILE = "<img src=x onerror=alert(1)><script>alert(2)</script>";
const SCRIPT = String.raw`${gate("first")}
  printf '\033[31mRed ne\033[1medle\033[0m\n\n${HOSTILE}\n10%%'; ${gate("more")}
  printf '\r100%%\n'; seq 300000; printf '%500s\n' needle; ${gate("last")}
  echo the end >&2`;

it("follows, searches and downloads a log in Chromium", async (context) => {
  const browser = await launchBrowser(needsProgram(context, "chromium"));
  context.onTestFinished(() => browser.close());
  const { lab, server } = await newServer();
  const id = await server.submit(SCRIPT);
  const tab = await Tab.open(browser, server.url, { token: ADMIN_TOKEN, colorScheme: "dark" });
  const { page } = tab;
  const view = page.locator(".log-view");
  const pane = view.getByRole("region", { name: "Log output" });
  const row = (line: number) => pane.locator(`[data-line="${line}"]`);
  const follow = (pressed: boolean) => view.getByRole("button", { name: "Follow", pressed });
  // Headless Chromium never hides a tab.
  const setHidden = (value: boolean) =>
    page.evaluate(`Object.defineProperty(document, "hidden", { value: ${value}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`);

  await page.goto(`jobs/${id}`);
  await server.agent();
  await view.getByText("No output yet").waitFor();
  writeFileSync(lab.path("first"), "");
  await row(4).getByText("10%").waitFor();
  expect(await pane.getByText("Red ne").evaluate((span) => getComputedStyle(span).color)).toBe("rgb(244, 113, 122)");
  await view.getByRole("button", { name: "Times" }).click();
  const age = Date.now() - Date.parse(await row(1).locator("time").getAttribute("datetime"));
  expect(age >= 0 && age < 600_000).toBe(true);
  await pane.selectText();
  expect(await page.evaluate("getSelection().toString().trim()")).toBe(`Red needle\n\n${HOSTILE}\n10%`);
  expect(await pane.locator("img, script").count()).toBe(0);

  const closed = page.waitForEvent("requestfailed", (request) => request.url().endsWith("/ReadLogs"));
  await setHidden(true);
  await closed;
  writeFileSync(lab.path("more"), "");
  await setHidden(false);
  await row(300_005).waitFor();
  expect(await pane.locator("*").count()).toBeLessThan(300);

  const search = view.getByRole("searchbox");
  await pane.press("Control+f");
  await page.keyboard.insertText("NEEDLE");
  await view.getByText("1 of 2", { exact: true }).waitFor();
  expect(await row(4).textContent()).toBe("100%");
  expect(await pane.locator("mark.current").allTextContents()).toEqual(["ne", "edle"]);
  expect(await tab.violations()).toEqual([]);
  await search.press("Enter");
  const [mark, box] = [await row(300_005).locator("mark.current").boundingBox(), await pane.boundingBox()];
  for (const [start, size] of [
    ["x", "width"],
    ["y", "height"],
  ]) {
    expect(mark?.[start]).toBeGreaterThan(box?.[start]);
    expect(mark?.[start]).toBeLessThan(box?.[start] + box?.[size]);
  }

  await follow(false).click();
  await follow(true).waitFor();
  await pane.press("Home");
  await row(1).waitFor();
  writeFileSync(lab.path("last"), "");
  await view.getByText("300,006 lines").waitFor();
  expect(await row(1).count()).toBe(1);
  await follow(false).click();
  await pane.getByTitle("stderr").getByText("the end").waitFor();

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    view.getByRole("button", { name: "Download the log" }).click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toMatch(/\n300000\n +needle\nthe end\n$/);

  await follow(true).dblclick();
  await follow(false).waitFor();

  // A short log arrives whole, before the pane has been measured.
  const short = await server.submit("seq 200");
  await server.ended(short);
  await page.goto(`jobs/${short}`);
  await view.getByText("200 lines").waitFor();
  for (const height of [720, 1000, 500]) {
    await page.setViewportSize({ width: 1280, height });
    await nextFrames(page);
    const [last, frame] = [await row(200).boundingBox(), await pane.boundingBox()];
    expect(last.y + last.height).toBeLessThanOrEqual(frame.y + frame.height);
    expect(await follow(true).count()).toBe(1);
  }
  await tab.close();
});
