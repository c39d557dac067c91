import { existsSync } from "node:fs";
import axe from "axe-core";
import {
  type Browser,
  type BrowserContext,
  type BrowserContextOptions,
  chromium,
  type Page,
  type Request,
} from "playwright-core";
import { until } from "./until.js";

/** Keeps the browser from looking up or calling anything but loopback. */
const FLAGS = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

/** Chromium logs every refused or broken call as an error, even one that the page expects and handles. */
const FAILED_CALL = /\/(muster\.v1\.\w+\/\w+|session)$/;

/** An answer is drawn in one frame, and what that adds to the page starts its own calls in the next. */
const IS_DRAWN = `(async () => {
  for (let frames = 0; frames < 4; frames++) await new Promise(requestAnimationFrame);
  return document.querySelector("main:has(h1):not(:has([aria-busy]))") !== null;
})()`;

/** Prefers Chromium's headless shell, which has the same engine, but builds no window and toolbar for each context. */
export function launchBrowser(program: string) {
  const shell = `${program}-headless-shell`;
  return chromium.launch({ executablePath: existsSync(shell) ? shell : program, args: FLAGS });
}

const SESSION_KEY = "the-key-of-a-test-browser";

/** Signs in without a page, as another tab would. The context must come from a `Tab` that was opened with a token. */
export async function signInBrowser(context: BrowserContext, token: string) {
  const headers = { "Muster-Csrf": "1", "Muster-Session-Key": SESSION_KEY };
  const response = await context.request.post("session", { data: { token }, headers });
  if (!response.ok()) throw new Error(`cannot sign in: ${await response.text()}`);
}

export interface TabOptions extends BrowserContextOptions {
  /** Signs in with it before the first page. */
  token?: string;
}

/** A page with cookies of its own. Closing it fails if it logged an error, broke its policy or called elsewhere. */
export class Tab {
  readonly problems: string[] = [];
  readonly #unanswered = new Set<Request>();

  private constructor(readonly page: Page) {
    page.on("pageerror", (error) => this.problems.push(`uncaught: ${error.stack}`));
    page.on("dialog", (dialog) => {
      this.problems.push(`a script opened a dialog: ${dialog.message()}`);
      void dialog.dismiss();
    });
    // Violations of the content security policy arrive here too.
    page.on("console", (message) => {
      const isCall = message.text().startsWith("Failed to load resource") && FAILED_CALL.test(message.location().url);
      if (message.type() === "error" && !isCall) this.problems.push(`${message.text()} (${message.location().url})`);
    });
    page.on("requestfinished", (request) => this.#unanswered.delete(request));
    page.on("requestfailed", (request) => this.#unanswered.delete(request));
    page.on("request", (request) => {
      this.#unanswered.add(request);
      if (new URL(request.url()).hostname !== "127.0.0.1") this.problems.push(`asked for ${request.url()}`);
    });
  }

  /** `url` is the server's, with its base path. Paths given to `page.goto` are relative to it, as in "jobs". */
  static async open(browser: Browser, url: string, { token, ...options }: TabOptions = {}) {
    const localStorage = token ? [{ name: "muster-session-key", value: SESSION_KEY }] : [];
    const storageState = { cookies: [], origins: [{ origin: new URL(url).origin, localStorage }] };
    const context = await browser.newContext({ baseURL: `${url}/`, reducedMotion: "reduce", storageState, ...options });
    context.setDefaultTimeout(30_000);
    if (token) await signInBrowser(context, token);
    return new Tab(await context.newPage());
  }

  /** Goes to a page as a link would, so that scripts load only once, and waits until all that it asks for has come. */
  async visit(address: string) {
    const { page } = this;
    if (page.url() === "about:blank") await page.goto(address);
    else
      await page.evaluate(
        `history.pushState(null, "", ${JSON.stringify(address)}); dispatchEvent(new Event("popstate"))`,
      );
    await until(`${address} has loaded`, async () => {
      if (this.#unanswered.size > 0) return false;
      return (await page.evaluate<boolean>(IS_DRAWN)) && this.#unanswered.size === 0;
    });
  }

  /** What axe finds wrong with the page as it is now, a line for each element. */
  async violations(options: axe.RunOptions = {}) {
    // Evaluating is not subject to the page's policy, as a script tag would be.
    if (!(await this.page.evaluate("'axe' in window"))) await this.page.evaluate(axe.source);
    const run = `axe.run(${JSON.stringify({ resultTypes: ["violations"], preload: false, ...options })})`;
    const violations = await this.page.evaluate<axe.Result[]>(`${run}.then((results) => results.violations)`);
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html}: ${node.failureSummary}`));
  }

  async close() {
    await this.page.context().close();
    if (this.problems.length > 0) throw new Error(`the page went wrong:\n${this.problems.join("\n")}`);
  }
}
