// Stands in for a git host, and for a service that is down the first time that a test asks it. It listens only on loopback.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const folder = mkdtempSync(join(tmpdir(), "primes-"));
process.on("exit", () => rmSync(folder, { recursive: true }));
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());

const env = {
  PATH: process.env.PATH,
  GIT_DIR: join(folder, "primes.git"),
  GIT_WORK_TREE: fileURLToPath(new URL("project", import.meta.url)),
};
const git = (...args) => execFileSync("git", args, { env, cwd: env.GIT_WORK_TREE });
git("init", "--initial-branch=main");
git("add", "--all");
git("-c", "user.name=Example", "-c", "user.email=example@example.com", "commit", "--message=Know the primes");
// With the index that this writes, git can clone from any server of plain files.
git("update-server-info");

let hasFailed = false;
const server = createServer((request, response) => {
  try {
    const { pathname } = new URL(request.url, "http://localhost");
    if (pathname !== "/known-primes") return response.end(readFileSync(join(folder, pathname)));
    response.writeHead(hasFailed ? 200 : 503).end("[7, 7919, 65537]");
    hasFailed = true;
  } catch {
    response.writeHead(404).end();
  }
});
server.listen(Number(process.env.PORT ?? 7480), "127.0.0.1", () =>
  console.log(`serving http://127.0.0.1:${server.address().port}/primes.git`),
);
