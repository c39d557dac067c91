import { JOB_OPTIONS } from "../options/options.js";
import { code, findClosest } from "./suggest.js";
import { indexByKey, LineError, type MapEntry } from "./tree.js";

/** The keys that Muster ignores: those that only hold YAML anchors, and a JSON file's link to its schema. */
export const IGNORED_KEY = /^(x-|\.|\$schema$)/;

const FILE_KEYS = mapSpellings([{ name: "defaults" }, { name: "jobs" }]);
const JOB_KEYS = mapSpellings([{ name: "run" }, { name: "shell" }, ...JOB_OPTIONS]);

/** The keys that other tools use for the same settings, normalized. They only serve to suggest Muster's key. */
const OTHER_TOOLS_KEYS: Record<string, string[]> = {
  run: ["command", "commands", "cmd", "script", "steps", "argv"],
  shell: ["interpreter"],
  env: ["environment", "variables", "vars"],
  needs: ["dependson", "dependencies", "depends", "deps"],
  when: ["if", "condition", "rules"],
  "allow-failure": ["continueonerror", "softfail", "ignoreerrors"],
  approve: ["manual", "approval", "block", "gate"],
  require: ["labels", "label", "tags", "runson"],
  retries: ["retry", "attempts"],
  count: ["parallel", "parallelism", "replicas", "shards"],
  group: ["concurrency"],
  workdir: ["cwd", "workingdir", "workingdirectory"],
  timeout: ["timeoutminutes"],
  before: ["beforescript"],
  after: ["afterscript"],
  image: ["container"],
  git: ["repo", "repository", "checkout", "clone"],
  "each-row": ["csv", "rows"],
  ready: ["healthcheck", "readinessprobe"],
  "after-start": ["poststart"],
  "before-stop": ["prestop"],
  "fence: false": ["nofence"],
};

export function readFileKeys(entries: MapEntry[]): Map<string, MapEntry> {
  return indexByKey(
    entries.filter(({ key }) => !IGNORED_KEY.test(key)),
    ({ key, line }) => {
      const name = FILE_KEYS.get(normalizeKey(key));
      if (name) return name;
      const remedy = isJobKey(key)
        ? "put it in a job under `jobs`, or under `defaults`"
        : "expected `jobs` or `defaults`";
      throw createUnknownKeyError(
        key,
        line,
        FILE_KEYS.get(findClosest(normalizeKey(key), FILE_KEYS.keys()) ?? ""),
        remedy,
      );
    },
  );
}

/** Returns the entries of a job, or of `defaults`, by the names of their flags. */
export function readJobKeys(entries: MapEntry[]): Map<string, MapEntry> {
  return indexByKey(
    entries.filter(({ key }) => !IGNORED_KEY.test(key)),
    ({ key, line }) => {
      const word = normalizeKey(key);
      const name = JOB_KEYS.get(word);
      if (name) return name;
      const foreign = Object.entries(OTHER_TOOLS_KEYS).find(([, words]) => words.includes(word))?.[0];
      const meant = foreign ?? JOB_KEYS.get(findClosest(word, JOB_KEYS.keys()) ?? "");
      throw createUnknownKeyError(
        key,
        line,
        meant,
        "a job takes `run`, `shell`, and the job flags of: muster run --help",
      );
    },
  );
}

export function isJobKey(key: string): boolean {
  return JOB_KEYS.has(normalizeKey(key));
}

function createUnknownKeyError(key: string, line: number, meant: string | undefined, remedy: string): LineError {
  return new LineError(line, `unknown key ${code(key)}: ${meant ? `did you mean ${code(meant)}?` : remedy}`);
}

function mapSpellings(keys: { name: string; plural?: string }[]): Map<string, string> {
  return new Map(
    keys.flatMap(({ name, plural = name }) => [name, plural].map((word) => [normalizeKey(word), name] as const)),
  );
}

/** `max-parallel`, `max_parallel` and `maxParallel` are one key. */
function normalizeKey(key: string): string {
  return key.toLowerCase().replace(/[-_ ]/g, "");
}
