import { generateKeyPairSync } from "node:crypto";
import { expect, it } from "vitest";
import { checkConditions } from "../../../../server/features/federation/check-rule.js";
import { findMismatch } from "../../../../server/features/federation/claims.js";

const RULE = { issuer: "https://ci.example", audience: "muster", subject: "repo:acme/infra:*", claims: {}, jwks: "" };
const check = (change: object) => () => checkConditions({ ...RULE, ...change });

it.for([
  ...["*", "**", "*:ref:refs/heads/main", "r*", "repo*", "repo:*", "repo:*/*", "repo:*/infra:*", "repo:acme*"],
  ...[
    "project_path:*",
    "project_path:acme*",
    "system:*",
    "system:serviceaccount:*",
    "repository_owner_id:*",
    "repository_owner:ac*",
    "system:serviceaccount:d*",
    "job_*",
  ],
])("refuses the subject %s, which strangers could have", (subject) => {
  expect(check({ subject })).toThrow("could match anyone's jobs");
});

it.for([
  ...["repo:acme/*", "repo:acme@123/infra@456:environment:*", "project_path:acme/*:ref_type:branch:ref:main"],
  ...["system:serviceaccount:ci:*", "spiffe://acme.example/*", "repository_owner_id:123:*", "runners/*", "r"],
])("accepts the subject %s", (subject) => {
  expect(check({ subject })).not.toThrow();
});

it("refuses a rule with a part missing or mistyped, and says which", () => {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const toSet = (...keys: unknown[]) => ({ jwks: JSON.stringify({ keys }) });
  const jwk = publicKey.export({ format: "jwk" });
  const refused: [object, string][] = [
    [{ audience: "" }, "needs an audience"],
    [{ subject: " " }, "needs a subject"],
    [{ issuer: "" }, "needs an issuer"],
    [{ audience: "*" }, "takes no *"],
    [{ subject: "repo:acme/infra:*\r" }, "stray space or control character"],
    [{ claims: { ref: "" } }, "a name and a value"],
    ...["github", "http://ci.example", "https://me@ci.example", "https://ci.example?a"].map(
      (issuer): [object, string] => [{ issuer }, "must be an https:// URL"],
    ),
    ...["-----BEGIN PUBLIC KEY-----", "null", JSON.stringify(jwk), '{"keys":[]}'].map((jwks): [object, string] => [
      { jwks },
      "must be a JSON Web Key Set",
    ]),
    [toSet(jwk, privateKey.export({ format: "jwk" })), "key 2 of the set is a secret"],
    [toSet({ kty: "oct", k: "c2VjcmV0" }), "is a secret"],
    [toSet(null), "not a whole"],
  ];
  for (const [change, message] of refused) expect(check(change), JSON.stringify(change)).toThrow(message);
  expect(check({ issuer: "kubernetes/serviceaccount", ...toSet(jwk) })).not.toThrow();
});

it("matches lists, numbers and nested claims, and never one that is missing", () => {
  const token = {
    aud: ["other", "muster/"],
    sub: "repo:acme/infra:pull_request",
    runner_id: 7,
    groups: ["a", "b"],
    "kubernetes.io": { pod: { name: "deploy-1" } },
  };
  const mismatch = (claims: Record<string, string>, change = {}) =>
    findMismatch({ ...RULE, claims }, { ...token, ...change });
  expect(mismatch({ runner_id: "7", groups: "b", "/kubernetes.io/pod/name": "deploy-*" })).toBeUndefined();
  expect(mismatch({ runner_id: "70" })).toBe('runner_id is "7", and not "70"');
  for (const name of ["ref", "constructor", "kubernetes.io", "/sub/length"])
    expect(mismatch({ [name]: "*" })).toBe(`${name} is missing, and not "*"`);
  expect(mismatch({}, { aud: "muster-2" })).toMatch(/^aud is/);
  expect(mismatch({}, { sub: "repo:acme/infra-fork:pull_request" })).toMatch(/^sub is/);
});
