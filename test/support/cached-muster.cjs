// Starts `muster` as bin/muster.js does, but shares V8's compiled code between the thousands of processes of a test run.
const { readFileSync, renameSync, writeFileSync } = require("node:fs");
const Module = require("node:module");
const { basename, dirname, join } = require("node:path");
const v8 = require("node:v8");
const { Script } = require("node:vm");

const PROGRAM = join(__dirname, "../../dist/program");
const CACHE = join(__dirname, "../../node_modules/.cache/muster-code");
const SAVE_AFTER_MS = [2000, 6000];

const [command = "", subcommand = "-"] = process.argv.slice(2);
const isDaemon = ["server", "agent", "dev"].includes(command) && subcommand.startsWith("-");
if (isDaemon) tuneForShortLife();

const compile = Module.prototype._compile;
const uncached = new Map();

Module.prototype._compile = function (source, filename) {
  if (dirname(filename) !== PROGRAM) return compile.call(this, source, filename);
  const cachedData = attempt(() => readFileSync(locateCache(filename)));
  const script = new Script(Module.wrap(source), { filename, cachedData });
  if (!cachedData) uncached.set(filename, script);
  const load = Module.createRequire(filename);
  return script.runInThisContext().call(this.exports, this.exports, load, this, filename, dirname(filename));
};

function tuneForShortLife() {
  // Node's own modules come compiled, but V8 accepts compiled code only under the flags that it was made with.
  for (const name of ["child_process", "crypto", "fs/promises", "http2", "https", "zlib"]) require(`node:${name}`);
  // This loads all of fetch.
  new Headers();
  // The daemons set this themselves once their code is loaded. Set first, it lets one cache serve before and after.
  v8.setFlagsFromString("--heap-growing-percent=300");
  // A test's daemon ends before optimizing pays off, so only code that is 60 times hotter than usual is optimized.
  // Later versions of Node do not have this flag.
  if (process.version.startsWith("v20.")) v8.setFlagsFromString("--interrupt-budget=4000000");
}

/** Each command calls other functions of the same files, so each has its own cache. The tag stands for V8's flags. */
function locateCache(filename) {
  const user = /^[a-z]+$/.test(command) ? command : "muster";
  return join(CACHE, `${user}-${v8.cachedDataVersionTag()}-${basename(filename)}`);
}

// The code is saved late, so that it includes the functions that V8 compiles only when they are first called.
function save() {
  for (const [filename, script] of uncached) {
    const path = locateCache(filename);
    attempt(() => {
      writeFileSync(`${path}.${process.pid}`, script.createCachedData());
      renameSync(`${path}.${process.pid}`, path);
    });
  }
}
for (const delayMs of SAVE_AFTER_MS) setTimeout(save, delayMs).unref();
process.on("exit", save);

/** A process of another user, or on a full disk, does without the cache. */
function attempt(action) {
  try {
    return action();
  } catch {}
}

require("../../bin/muster.js");
