import { expect, it, onTestFinished, vi } from "vitest";
import { withGitAccess } from "../../../../server/features/git/server-access.js";

// This only builds git's settings. Nothing starts git, so nothing connects.
const buildAccess = (url: string) => withGitAccess({ url, secret: "" }, undefined, async (access) => access);

it("gives git none of the server's own logins, and only the addresses that it has checked", async () => {
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const name of ["SSH_AUTH_SOCK", "GIT_ASKPASS", "MUSTER_SECRET_KEY"]) vi.stubEnv(name, "the server's own");
  const { options, env } = await buildAccess("http://localhost:1/app.git");
  expect(Object.values(env)).not.toContain("the server's own");
  expect(options.join(" ")).toMatch(/followRedirects=false .*curloptResolve=localhost:1:.*127\.0\.0\.1/);
});

it("keeps ssh to the address that it has checked, and to the key of the host's name", async () => {
  const key = Buffer.from("-----BEGIN PRIVATE KEY-----\n-----END PRIVATE KEY-----");
  const buildCommand = (url: string) =>
    withGitAccess({ url, secret: "key" }, key, async ({ env }) => env.GIT_SSH_COMMAND);
  expect(await buildCommand("git@localhost:app")).toContain('-o "HostName=127.0.0.1" -o "HostKeyAlias=localhost"');
  expect(await buildCommand("ssh://git@localhost:2222/app")).toContain('"HostKeyAlias=[localhost]:2222"');
});
