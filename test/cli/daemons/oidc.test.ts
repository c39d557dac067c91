import { Command } from "commander";
import { expect, it, vi } from "vitest";
import { OIDC_SETTINGS, toOidcSettings } from "../../../cli/daemons/oidc.js";
import { addSettings, readSettings } from "../../../cli/flags/settings.js";

async function read(flags: string, host = "127.0.0.1") {
  const command = addSettings(new Command().exitOverride().configureOutput({ writeErr() {} }), OIDC_SETTINGS);
  command.parse(flags.split(" ").filter(Boolean), { from: "user" });
  return toOidcSettings({ ...(await readSettings(command)), listen: { host } });
}

it("takes an issuer as providers name it, and refuses settings that cannot work", async () => {
  expect(await read("")).toBeUndefined();
  const client = "--oidc-client-id muster --oidc-issuer";
  await expect(read(`${client} https://sso.example`)).rejects.toThrow("needs all of");
  vi.stubEnv("MUSTER_OIDC_CLIENT_SECRET", "hunter2\n");
  expect(await read(`${client} https://sso.example/o/muster/ --oidc-scopes profile,roles`)).toEqual({
    issuer: "https://sso.example/o/muster/",
    clientId: "muster",
    clientSecret: "hunter2",
    groupsClaim: "groups",
    scopes: ["profile", "roles"],
  });
  const pasted = await read(`${client} https://sso.example/.well-known/openid-configuration`);
  expect(pasted.issuer).toBe("https://sso.example");
  for (const issuer of ["sso.example", "http://sso.example", "https://sso.example?tenant=1"])
    await expect(read(`${client} ${issuer}`)).rejects.toThrow("Expected the identity provider's https URL");
  await expect(read(`${client} https://sso.example`, "0.0.0.0")).rejects.toThrow("needs --public-url");
});
