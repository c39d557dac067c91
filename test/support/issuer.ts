import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { exportJWK, generateKeyPair, SignJWT } from "jose";
import type { Lab } from "./lab.js";

export const AUDIENCE = "https://muster.example";
export const SUBJECT = "repo:acme@1/infra@2:ref:refs/heads/main";
export const RUNNER_SECRET = "the-runner's-secret";

export async function newKey(kid: string, alg = "ES256") {
  const { privateKey, publicKey } = await generateKeyPair(alg);
  return { kid, alg, privateKey, jwk: { ...(await exportJWK(publicKey)), kid, alg, use: "sig" } };
}

/** An issuer of workloads' OIDC tokens on loopback. At /token it hands them out as GitHub Actions does. */
export async function newIssuer(lab: Lab, alg?: string) {
  const server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, issuer.url);
    issuer.requests.push(pathname);
    const isRunner = request.headers.authorization === `Bearer ${RUNNER_SECRET}` && searchParams.has("api-version");
    const documents = {
      "/.well-known/openid-configuration": { issuer: issuer.url, jwks_uri: `${issuer.url}/keys`, ...issuer.discovery },
      "/keys": { keys: [issuer.key.jwk] },
      "/token": isRunner && { value: await issuer.sign({ aud: searchParams.get("audience") }) },
    };
    const document = !issuer.isDown && documents[pathname];
    response.writeHead(document ? 200 : 503, { connection: "close" }).end(JSON.stringify(document || {}));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  lab.onClose(() => void server.close());
  const issuer = {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    key: await newKey("first", alg),
    requests: [] as string[],
    discovery: {},
    isDown: false,
    sign(claims = {}, { kid, alg, privateKey } = issuer.key): Promise<string> {
      const exp = Math.floor(Date.now() / 1000) + 300;
      return new SignJWT({ iss: issuer.url, aud: AUDIENCE, sub: SUBJECT, exp, ...claims })
        .setProtectedHeader({ kid, alg })
        .sign(privateKey);
    },
  };
  return issuer;
}
