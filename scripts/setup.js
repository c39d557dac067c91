// Installs and builds whatever is out of date. It runs on a fresh clone, so it may use only Node itself.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const COMPILER = "node_modules/typescript/bin/tsc";
const SETTINGS = ["tsconfig.json", "tsconfig.library.json", "package-lock.json"];

// As the `prepare` script, this follows an install by npm itself, which lacks the compiler only under `--global`.
const installedByNpm = process.argv.includes("--from-npm") && existsSync(COMPILER);
refresh("node_modules/.installed", ["package-lock.json"], () => installedByNpm || install());
const compiled = JSON.parse(readFileSync("tsconfig.json", "utf8")).include;
refresh("dist/.built", [...SETTINGS, ...filesIn([...compiled, "scripts"])], compile);
refresh("dist/.built-web", ["package-lock.json", ...filesIn(["proto/gen", "model", "client", "web"])], bundle);

function install() {
  console.error("Installing dependencies...");
  run("npm", [
    "ci",
    "--include=dev",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--global=false",
    "--dry-run=false",
  ]);
}

function compile() {
  console.error("Building...");
  for (const name of existsSync("dist") ? readdirSync("dist") : []) {
    if (name !== "web" && name !== ".built-web") rmSync(`dist/${name}`, { recursive: true });
  }
  run(process.execPath, [COMPILER, "--project", "tsconfig.library.json"]);
  run(process.execPath, ["scripts/bundle.js"]);
}

function bundle() {
  console.error("Building the dashboard...");
  run(process.execPath, ["node_modules/vite/bin/vite.js", "build", "web", "--logLevel=warn"]);
  // Vite gathers the licences only of what scripts import.
  for (const font of ["inter", "jetbrains-mono"])
    cpSync(`node_modules/@fontsource-variable/${font}/LICENSE`, `dist/web/license-${font}.txt`);
}

function filesIn(folders) {
  const paths = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`),
  );
  return paths.filter((path) => statSync(path).isFile()).sort();
}

function refresh(stamp, inputs, make) {
  const hash = createHash("sha256");
  for (const path of inputs) hash.update(path).update(readFileSync(path));
  const digest = hash.digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  rmSync(stamp, { force: true });
  make();
  writeFileSync(stamp, digest);
}

function run(program, args) {
  // Both streams go to stderr, because `npm pack --json` reads this script's stdout.
  const { status, error } = spawnSync(program, args, { stdio: ["ignore", 2, 2] });
  if (error) console.error(`cannot run ${program}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}
