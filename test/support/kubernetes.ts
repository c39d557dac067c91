import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "vitest";
import { needsDeployTool } from "./deploy-tools.js";
import type { Lab } from "./lab.js";
import { until } from "./until.js";

/** A real API server on loopback, with RBAC and an admin. It has no controllers or kubelet, so nothing ever runs. */
export async function startKubernetes(context: Pick<TestContext, "skip">, lab: Lab) {
  const [etcd, apiServer, client] = (["etcd", "kube-apiserver", "kubectl"] as const).map((name) =>
    needsDeployTool(context, name),
  );
  const home = lab.path(lab.name("kubernetes"));
  const [port, storePort, peerPort] = [await lab.port(), await lab.port(), await lab.port()];
  const [url, store, peer] = [
    `https://127.0.0.1:${port}`,
    `http://127.0.0.1:${storePort}`,
    `http://127.0.0.1:${peerPort}`,
  ];
  const token = randomUUID();
  const caFile = join(home, "apiserver.crt");
  const kubeconfig = join(home, "kubeconfig");
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  mkdirSync(home);
  writeFileSync(join(home, "accounts.key"), privateKey.export({ type: "sec1", format: "pem" }));
  writeFileSync(join(home, "tokens.csv"), `${token},admin,admin,system:masters\n`);
  writeFileSync(kubeconfig, kubeconfigFor(url, caFile, token));

  const storeFlags = {
    "data-dir": "etcd",
    "listen-client-urls": store,
    "advertise-client-urls": store,
    "listen-peer-urls": peer,
    "initial-advertise-peer-urls": peer,
    "initial-cluster": `default=${peer}`,
  };
  const serverFlags = {
    "etcd-servers": store,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "secure-port": port,
    "cert-dir": home,
    "token-auth-file": "tokens.csv",
    "authorization-mode": "RBAC",
    "service-account-issuer": url,
    "service-account-key-file": "accounts.key",
    "service-account-signing-key-file": "accounts.key",
    "service-cluster-ip-range": "10.0.0.0/24",
    // It would refuse to publish a loopback address.
    "endpoint-reconciler-type": "none",
  };
  lab.spawn([etcd, ...flagsOf(storeFlags)], { cwd: home });
  lab.spawn([apiServer, ...flagsOf(serverFlags)], { cwd: home });

  const kubectl = (args: string[], input?: string) =>
    lab.spawn([client, `--kubeconfig=${kubeconfig}`, ...args], { input }).finished;
  await until("the API server is ready", async () => (await kubectl(["get", "--raw=/readyz"])).code === 0);
  return { url, token, caFile, kubeconfig, kubectl };
}

function flagsOf(values: Record<string, string | number>) {
  return Object.entries(values).map(([name, value]) => `--${name}=${value}`);
}

export function kubeconfigFor(server: string, caFile: string, token: string) {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    clusters: [{ name: "lab", cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: "lab", user: { token } }],
    contexts: [{ name: "lab", context: { cluster: "lab", user: "lab" } }],
    "current-context": "lab",
  });
}
