import { once } from "node:events";
import { createServer } from "node:http";
import { expect, it, onTestFinished, vi } from "vitest";
import { fetchDocument } from "../../../../server/platform/network/fetch.js";

it("follows the proxy, and no redirect, and gives up on an answer that is too large or never ends", async () => {
  const tunnels: string[] = [];
  const server = createServer(({ url }, response) => {
    if (url === "/moved") response.writeHead(302, { location: "/large" }).end();
    else response.write(url === "/large" ? Buffer.alloc(2 << 20) : "{");
  }).on("connect", ({ url }, socket) => {
    tunnels.push(url);
    socket.end("HTTP/1.1 407 Who are you\r\n\r\n");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const own = `http://127.0.0.1:${server.address().port}`;
  const get = (url: string, signal?: AbortSignal) => fetchDocument(url, { method: "GET", headers: {}, signal });

  expect((await get(`${own}/moved`)).status).toBe(302);
  await expect(get(`${own}/large`)).rejects.toThrow("larger than 1 MiB");
  await expect(get(`${own}/endless`, AbortSignal.timeout(100))).rejects.toThrow("aborted");
  for (const name of ["no_proxy", "NO_PROXY", "npm_config_no_proxy"]) vi.stubEnv(name, "");
  for (const name of ["https_proxy", "npm_config_https_proxy"]) vi.stubEnv(name, own);
  await expect(get("https://sso.invalid/keys")).rejects.toThrow("the proxy answered 407");
  expect(tunnels).toEqual(["sso.invalid:443"]);
});
