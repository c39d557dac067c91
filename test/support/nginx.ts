import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Lab } from "./lab.js";
import { until } from "./until.js";

const TEMPORARY_FOLDERS = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];

/** Starts nginx on a loopback port, with `locations` as the body of its one server. Its error log is its stderr. */
export async function startNginx(lab: Lab, program: string, locations: string) {
  const home = lab.path(lab.name("nginx"));
  const port = await lab.port();
  const url = `http://127.0.0.1:${port}`;
  const config = `
    daemon off;
    master_process off;
    pid nginx.pid;
    error_log stderr;
    events {}
    http {
      access_log off;
      ${TEMPORARY_FOLDERS.map((name) => `${name}_temp_path ${name};`).join("\n")}
      server {
        listen 127.0.0.1:${port};
        location / { return 404; }
        ${locations}
      }
    }`;
  mkdirSync(home);
  writeFileSync(join(home, "nginx.conf"), config);
  const proc = lab.spawn([program, "-p", home, "-c", "nginx.conf", "-e", "stderr"]);
  await until("nginx answers", () => fetch(url, { method: "HEAD" }));
  return { url, proc };
}
