import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { connect as connectTls } from "node:tls";
import { connect } from "../../client/index.js";
import { type RoleName, toRole } from "../../model/roles.js";
import { TestAgent } from "./agent.js";
import { makeTree, type Tree } from "./files.js";
import type { Lab } from "./lab.js";
import type { ProcOptions } from "./proc.js";
import { ADMIN_TOKEN, type ServerOptions, TestServer } from "./server.js";
import { enginePath, TERRAFORM_1_15 } from "./terraform.js";

/** The real programs, by name. */
export const PROGRAMS = {
  "terraform 1.11": enginePath("terraform"),
  "terraform 1.15": TERRAFORM_1_15,
  tofu: enginePath("tofu"),
};

export type CloudServer = Awaited<ReturnType<typeof startCloudServer>>;

/** A server with TLS and an agent that has all the programs. Nothing reaches a registry, a vendor or a checkpoint service. */
export async function startCloudServer(lab: Lab, options: ServerOptions = {}) {
  const server = await TestServer.create(lab, { ...options, flags: ["--tls-self-signed", ...(options.flags ?? [])] });
  const hostname = `127.0.0.1:${server.port}`;
  const url = `https://${hostname}`;
  const certificateFile = lab.path("server.pem");
  const caCert = await fetchOwnCertificate(server.port);
  writeFileSync(certificateFile, caCert);
  const admin = connect({ url, token: ADMIN_TOKEN, caCert });
  lab.onClose(admin.close);

  const PATH = [...Object.values(PROGRAMS).flatMap((path) => (path ? dirname(path) : [])), process.env.PATH].join(":");
  const pool = await admin.tokens.createToken({ scope: { case: "agentPool", value: { pool: "default" } } });
  const spawn = { env: { PATH, MUSTER_ENGINE_MIRROR: "http://127.0.0.1:1" } };
  await new TestAgent(lab, admin, { url, token: pool.secret, concurrency: 8, spawn }).start();

  return {
    hostname,
    url,
    admin,
    certificateFile,
    readLog: () => server.proc.stdout + server.proc.stderr,
    createToken: async (role: RoleName, name = lab.name(role), workspaces: string[] = []) =>
      (await admin.tokens.createToken({ name, scope: { case: "user", value: { role: toRole(role), workspaces } } }))
        .secret,
    /** `workspaces` is the body of that block. */
    block: (workspaces: string, type = "cloud") => `terraform {
  ${type} {
    hostname     = "${hostname}"
    organization = "default"
    workspaces { ${workspaces} }
  }
}
`,
    /** A user's folder, in which `run` starts the program with a token from the environment or the credentials file. */
    checkOut(program: string, files: Tree, { token = ADMIN_TOKEN, from = "environment", under = "" } = {}) {
      const root = makeTree(lab, files);
      const folder = join(root, under);
      const HOME = makeTree(lab);
      mkdirSync(join(HOME, ".terraform.d"));
      const credentials = JSON.stringify({ credentials: { [hostname]: { token } } });
      if (from === "file") writeFileSync(join(HOME, ".terraform.d/credentials.tfrc.json"), credentials);
      const base = {
        HOME,
        SSL_CERT_FILE: certificateFile,
        CHECKPOINT_DISABLE: "1",
        TF_CLI_ARGS: "-no-color",
        ...(from === "environment" && { [`TF_TOKEN_${hostname.replaceAll(".", "_")}`]: token }),
      };
      const start = (args: string[], { env, ...more }: ProcOptions = {}) =>
        lab.spawn([program, ...args], { cwd: folder, env: { ...base, ...env }, ...more });
      return {
        folder,
        start,
        write: (name: string, content: string) => writeFileSync(join(folder, name), content),
        /** Returns all that it printed, on one line, and throws unless it exits with `code`. */
        async run(args: string[], { code = 0, ...more }: ProcOptions & { code?: number } = {}) {
          const { code: actual, stdout, stderr } = await start(args, more).finished;
          if (actual !== code) throw new Error(`${args.join(" ")} exited with ${actual}:\n${stdout}\n${stderr}`);
          return `${stdout} ${stderr}`.replace(/\s+/g, " ").trim();
        },
      };
    },
  };
}

async function fetchOwnCertificate(port: number) {
  const socket = connectTls({ host: "127.0.0.1", port, rejectUnauthorized: false });
  await once(socket, "secureConnect");
  const certificate = String(socket.getPeerX509Certificate());
  socket.destroy();
  return certificate;
}
