import { once } from "node:events";
import { createServer } from "node:http";
import { connect } from "node:net";
import type { Lab } from "./lab.js";

/** Tunnels to one loopback port, whatever name it is asked for, and only with the right password. */
export async function startConnectProxy(lab: Lab, targetPort: number) {
  const asked: string[] = [];
  const proxy = createServer().on("connect", (request, client) => {
    client.on("error", () => {});
    if (request.headers["proxy-authorization"] !== `Basic ${btoa("user:p@ss")}`)
      return void client.end("HTTP/1.1 407 No\r\n\r\n");
    asked.push(request.url ?? "");
    const server = connect(targetPort, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n")).on("error", () =>
      client.destroy(),
    );
    client.pipe(server).pipe(client);
  });
  const port = await lab.port();
  await once(proxy.listen(port, "127.0.0.1"), "listening");
  lab.onClose(() => proxy.close());
  return { asked, address: `127.0.0.1:${port}`, url: `http://user:p%40ss@127.0.0.1:${port}` };
}
