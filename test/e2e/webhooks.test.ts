import { expect, it } from "vitest";
import { sessionOf } from "../support/browser-session.js";
import { newServer } from "../support/fixtures.js";
import { newReceiver } from "../support/receiver.js";
import { until } from "../support/until.js";

it("alerts of a failure past a receiver that hangs, and shows in the audit trail who set that up", async () => {
  const { lab, server } = await newServer();
  const muster = async (...args: string[]) => (await server.cli(args).finished).stdout;
  const [hanging, chat] = [await newReceiver(lab), await newReceiver(lab)];
  hanging.answer = () => {};
  for (const { url } of [hanging, chat])
    expect(await muster("webhook", "create", url, "--on", "failed,lost")).toMatch(/^whsec_\S+\n$/);

  const id = await server.submit("true", { queueTimeout: { seconds: 1n } });
  await until("both have been told", () => hanging.posts.length > 0 && chat.posts.length > 0);
  expect(chat.events()).toMatchObject([{ type: "failed", data: { url: `${server.url}/jobs/${id}` } }]);
  const [, listed] = await until("the delivery shows", async () =>
    /(webhook_\w+) +\S+ +failed,lost +\(all\) +0 /.exec(await muster("webhook", "list")),
  );
  await muster("webhook", "delete", listed);

  const link = new URL(await muster("dashboard"));
  expect(link.origin + link.pathname).toBe(`${server.url}/sign-in`);
  await sessionOf(server.url, { code: link.hash.replace("#code=", "") });
  const actions = JSON.parse(await muster("audit", "--json", "--limit", "3")).map(({ action }) => action);
  expect(actions).toEqual(["session.create", "webhook.delete", "webhook.create"]);
});
