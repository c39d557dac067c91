import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { dirname, join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Lab } from "./lab.js";

/** A real repository, which git's own backend serves over HTTP on loopback. */
export class TestRepository {
  url = "";
  /** If set, a client must log in with this USER:TOKEN. */
  login: string | undefined;
  /** If set, requests wait for it. */
  gate: Promise<unknown> | undefined;
  /** If set, it sees each request first, and returns true if it has answered. */
  intercept: ((request: IncomingMessage, response: ServerResponse) => Promise<boolean>) | undefined;
  requests = 0;
  readonly folder: string;

  static async create(lab: Lab) {
    const repository = new TestRepository(lab);
    const server = createServer((request, response) => void repository.#serve(request, response).catch(() => {}));
    await once(server.listen(0, "127.0.0.1"), "listening");
    lab.onClose(() => server.close().closeAllConnections());
    repository.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/project.git`;
    return repository;
  }

  private constructor(lab: Lab) {
    this.folder = lab.path(lab.name("git"), "project.git");
    mkdirSync(this.folder, { recursive: true });
    this.git("init", "--quiet", "--initial-branch=main");
  }

  git(...args: string[]) {
    const author = ["-c", "user.name=Test", "-c", "user.email=test@example.com"];
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1" };
    return execFileSync("git", [...author, "-c", "maintenance.auto=false", ...args], {
      cwd: this.folder,
      env,
      encoding: "utf8",
      stdio: "pipe",
    }).trim();
  }

  /** Returns the new commit's hash. */
  commit(files: Record<string, string>) {
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.folder, path)), { recursive: true });
      writeFileSync(join(this.folder, path), content);
    }
    this.git("add", "--all");
    this.git("commit", "--quiet", "--allow-empty", "--message=Change");
    return this.git("rev-parse", "HEAD");
  }

  async #serve(request: IncomingMessage, response: ServerResponse) {
    this.requests++;
    await this.gate;
    if (await this.intercept?.(request, response)) return;
    const { headers, method, url = "" } = request;
    if (this.login && headers.authorization !== `Basic ${btoa(this.login)}`)
      return response.writeHead(401, { "www-authenticate": "Basic" }).end();
    const [path, query = ""] = url.split("?");
    const env = {
      PATH: process.env.PATH,
      GIT_PROJECT_ROOT: dirname(this.folder),
      GIT_HTTP_EXPORT_ALL: "1",
      GIT_PROTOCOL: headers["git-protocol"] as string,
      REQUEST_METHOD: method,
      PATH_INFO: path,
      QUERY_STRING: query,
      CONTENT_TYPE: headers["content-type"],
      HTTP_CONTENT_ENCODING: headers["content-encoding"],
    };
    const backend = spawn("git", ["http-backend"], { env, stdio: ["pipe", "pipe", "ignore"] });
    request.pipe(backend.stdin.on("error", () => {}));
    const reply = await buffer(backend.stdout);
    const end = reply.indexOf("\r\n\r\n");
    const lines = reply.toString("latin1", 0, end).split("\r\n");
    const { Status = "200", ...fields } = Object.fromEntries(lines.map((line) => line.split(": ")));
    response.writeHead(Number.parseInt(Status, 10), fields).end(reply.subarray(end + 4));
  }
}
