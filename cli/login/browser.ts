// Logs in through a browser on this machine. The code comes back over loopback, so a link that is sent to someone else
// gains its sender nothing.
import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type Server, type ServerResponse } from "node:http";
import { finished } from "node:stream/promises";
import { execa } from "execa";
import type { Muster } from "../../client/connect.js";
import { getErrorMessage } from "../../model/errors.js";
import { LIMITS } from "../../model/limits.js";
import { CLI_CLIENT_ID, DONE_PAGE, LOGIN_CLIENTS } from "../../model/login.js";
import { deferred, pause } from "../../model/waiting.js";
import { note } from "../terminal/failure.js";

interface Callback {
  /** Null if the user denied the login. */
  code: string | null;
  response: ServerResponse;
}

/** Returns the new token, or undefined if no browser can be opened here. */
export async function logInWithBrowser({ tokens }: Muster, dashboardUrl: string): Promise<string | undefined> {
  const opener = findOpener();
  if (!opener) return undefined;
  const server = createServer();
  const port = await listen(server);
  if (!port) return undefined;
  const redirectUri = `http://127.0.0.1:${port}/login`;
  const codeVerifier = randomBytes(32).toString("base64url");
  const state = randomBytes(16).toString("hex");
  const link = `${dashboardUrl}/login?${new URLSearchParams({
    response_type: "code",
    client_id: CLI_CLIENT_ID,
    redirect_uri: redirectUri,
    code_challenge: createHash("sha256").update(codeVerifier).digest("base64url"),
    code_challenge_method: "S256",
    state,
  })}`;
  note(`allow the login in your browser; if none opens, go to ${link}`);
  const done = new AbortController();
  try {
    const timedOut = pause(LIMITS.loginWaitMinutes * 60_000, done.signal).then(() => "timed out" as const);
    const callback = await Promise.race([waitForCallback(server, state), waitForFailure(opener, link), timedOut]);
    if (callback === "timed out") throw new Error(`nobody allowed the login in ${LIMITS.loginWaitMinutes} minutes`);
    if (callback === "no browser") return undefined;
    return await answerBrowser(callback, `${dashboardUrl}/${DONE_PAGE}`, async (code) => {
      const proof = { case: "authorization" as const, value: { code, codeVerifier, redirectUri } };
      return (await tokens.finishLogin({ proof })).secret;
    });
  } finally {
    done.abort();
    server.close();
  }
}

/** Over SSH, a browser would open on a screen that the user is not looking at. */
function findOpener(): string | undefined {
  const { BROWSER, SSH_CONNECTION, DISPLAY, WAYLAND_DISPLAY } = process.env;
  if (BROWSER) return BROWSER;
  if (SSH_CONNECTION) return undefined;
  if (process.platform === "darwin") return "open";
  return DISPLAY || WAYLAND_DISPLAY ? "xdg-open" : undefined;
}

async function listen(server: Server): Promise<number | undefined> {
  const [lowest, highest] = LOGIN_CLIENTS[CLI_CLIENT_ID].ports;
  for (let port = lowest; port <= highest; port++) {
    try {
      await once(server.listen(port, "127.0.0.1"), "listening");
      return port;
    } catch {
      // Another program has this port.
    }
  }
  return undefined;
}

/** Opens the link. The program may be the browser itself, which must outlive this command, so it is not waited for. */
function waitForFailure(opener: string, link: string): Promise<"no browser"> {
  return new Promise((resolve) => {
    execa(opener, [link], { stdio: "ignore", detached: true, cleanup: false }).catch(() => resolve("no browser"));
  });
}

function waitForCallback(server: Server, state: string): Promise<Callback> {
  const { promise, resolve } = deferred<Callback>();
  server.on("request", ({ url = "" }, response) => {
    const query = new URLSearchParams(url.split("?")[1]);
    if (query.get("state") === state) resolve({ code: query.get("code"), response });
    else response.writeHead(404).end();
  });
  return promise;
}

/** The browser is told only once the outcome is known, so that it never shows a success that the terminal does not. */
async function answerBrowser(
  { code, response }: Callback,
  donePage: string,
  exchange: (code: string) => Promise<string>,
): Promise<string> {
  try {
    if (!code) throw new Error("the login was denied");
    const token = await exchange(code);
    response.writeHead(303, { location: donePage }).end();
    return token;
  } catch (error) {
    response.writeHead(200, { "content-type": "text/plain; charset=utf-8" });
    response.end(`You are not logged in: ${getErrorMessage(error)}. You can close this page.\n`);
    throw error;
  } finally {
    await finished(response).catch(() => {});
  }
}
