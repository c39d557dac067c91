import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { Readable } from "node:stream";
import { create } from "@bufbuild/protobuf";
import { expect, it, onTestFinished, vi } from "vitest";
import { MiB } from "../../../../model/units.js";
import { deferred } from "../../../../model/waiting.js";
import { GitSourceSchema } from "../../../../proto/gen/muster/v1/job_pb.js";
import { findCommit } from "../../../../server/features/git/ls-remote.js";
import { takeTurn } from "../../../../server/features/git/turns.js";
import { needs, needsProgram } from "../../../support/fixtures.js";

async function serve(listener: RequestListener) {
  const server = createServer(listener);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

it("gives up on an answer that would fill the server's memory", async (context) => {
  needsProgram(context, "git");
  needs(context, process.platform === "linux", "Linux");
  const pieces = Array(400).fill(Buffer.alloc(MiB, "x"));
  const host = await serve((_, response) => void Readable.from(pieces).pipe(response));
  const source = create(GitSourceSchema, { url: `${host}/app.git` });
  await expect(findCommit(source, undefined, "ana")).rejects.toThrow("its answer is too large");
});

it("sends a token for this machine through no proxy", async (context) => {
  needsProgram(context, "git");
  const proxy = await serve((_, response) => void response.writeHead(502).end());
  const host = await serve((_, response) => void response.writeHead(403).end());
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [name, value] of Object.entries({ http_proxy: proxy, no_proxy: "", NO_PROXY: "" }))
    vi.stubEnv(name, value);
  const source = create(GitSourceSchema, { url: `${host}/app.git`, secret: "token" });
  await expect(findCommit({ ...source, secret: "" }, undefined, "ana")).rejects.toThrow("502");
  await expect(findCommit(source, Buffer.from("a-token"), "ana")).rejects.toThrow("secret token has no access");
});

it("says so if the server has no git", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  const source = create(GitSourceSchema, { url: `${await serve((_, response) => void response.end())}/app.git` });
  vi.stubEnv("PATH", "/dev/null/bin");
  await expect(findCommit(source, undefined, "ana")).rejects.toThrow("git is not installed on the server");
});

const toPacket = (text: string) => (text.length + 4).toString(16).padStart(4, "0") + text;

it.for([
  [500, "text/plain", "private words", "it answered with HTTP status 500"],
  [200, "text/plain", "private words\tand more\n", "it did not answer as a git repository does"],
  [200, "application/x-git-upload-pack-advertisement", toPacket("ERR private words"), "as a git repository does"],
  [200, "application/x-git-upload-pack-advertisement", toPacket("private words"), "as a git repository does"],
  [200, "application/x-git-upload-pack-advertisement", "private words", "as a git repository does"],
])("passes on no word of the answer %i %s %j", async ([status, type, body, cause], context) => {
  needsProgram(context, "git");
  const host = await serve((_, response) => void response.writeHead(status, { "content-type": type }).end(body));
  const source = create(GitSourceSchema, { url: `${host}/app.git` });
  const { message } = await findCommit(source, undefined, "ana").catch((error) => error);
  expect(message).toContain(cause);
  expect(message).not.toContain("priv");
});

it("looks up one user's ref while another's many lookups hang", async () => {
  const answer = deferred();
  const hanging = Array.from({ length: 100 }, () => takeTurn("ana", () => answer.promise));
  expect(await takeTurn("ben", async () => "found")).toBe("found");
  answer.resolve();
  expect(await Promise.all(hanging)).toHaveLength(100);
});
