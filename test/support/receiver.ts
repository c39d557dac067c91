import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import type { Lab } from "./lab.js";

/** A webhook's other end, on loopback. A test changes how it answers by setting `answer`. */
export async function newReceiver(lab: Lab) {
  const posts: { path?: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    posts.push({ path: request.url, headers: request.headers, body: await text(request) });
    receiver.answer(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.onClose(() => server.close().closeAllConnections());
  const receiver = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    posts,
    answer: (response: ServerResponse): unknown => response.end(),
    events: () => posts.map(({ body }) => JSON.parse(body)),
  };
  return receiver;
}
