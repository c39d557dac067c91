import { expect, it } from "vitest";
import { readGroups, suggestName } from "../../../../server/features/sso/claims.js";
import { chooseParameters } from "../../../../server/features/sso/request.js";

it.for([
  [{ groups: ["b", "acme:dev", "b", 7, null, "a\0"] }, "groups", ["acme:dev", "b"]],
  [{ groups: "CN=Dev Team,DC=example" }, "groups", ["CN=Dev Team,DC=example"]],
  [{ groups: [] }, "groups", []],
  [{ groups: null }, "groups", undefined],
  [{ realm_access: { roles: ["ops"] } }, "realm_access.roles", ["ops"]],
  [{ "https://example.com/groups": ["ops"] }, "https://example.com/groups", ["ops"]],
  [{}, "realm_access.roles", undefined],
  [undefined, "groups", undefined],
])("reads the groups of %j", ([claims, name, groups]) => expect(readGroups(claims, name)).toEqual(groups));

it.for([
  [{ preferred_username: "Ana.Silva@example.com", email: "other@example.com" }, "ana.silva@example.com"],
  [{ email: "bob+muster@example.com" }, "bob+muster@example.com"],
  [{ email: "ana@example.com", email_verified: false, name: "ana@example.com" }, "ana-example.com"],
  [{ preferred_username: "ana@exámple.com" }, "ana-example.com"],
  [{ name: "José Müller" }, "jose-muller"],
  [{ preferred_username: "安娜", nickname: "ana" }, "ana"],
  [{ preferred_username: "--force\n\u202e(server)" }, "force-server"],
  [{ preferred_username: "a".repeat(1000) }, "a".repeat(40)],
  [{ preferred_username: 7 }, "user"],
])("names someone with the claims %j", ([claims, name]) => expect(suggestName(claims)).toBe(name));

it("asks each provider only for what it knows, and in its own way for a refresh token", () => {
  const choose = (issuer: string, more: string[], given?: string[], jwks_uri = `${issuer}/keys`) =>
    chooseParameters({ issuer, jwks_uri, scopes_supported: ["openid", "profile", "email", "api", ...more] }, given);
  const scope = "openid profile email";
  expect(choose("https://gitlab.example", [])).toEqual({ scope });
  expect(chooseParameters({ issuer: "https://silent.example" }, undefined)).toEqual({ scope });
  expect(choose("https://okta.example", ["groups", "offline_access"])).toEqual({
    scope: `${scope} groups offline_access`,
    prompt: "consent",
  });
  expect(choose("https://login.microsoftonline.com/t/v2.0", ["offline_access"])).toEqual({
    scope: `${scope} offline_access`,
  });
  expect(choose("https://accounts.google.com", [])).toEqual({ scope, access_type: "offline", prompt: "consent" });
  expect(choose("https://gitea.example", ["groups"], undefined, "https://gitea.example/login/oauth/keys")).toEqual({
    scope: `${scope} groups read:user`,
  });
  expect(choose("https://okta.example", ["groups"], ["roles"])).toEqual({ scope: "openid roles" });
});
