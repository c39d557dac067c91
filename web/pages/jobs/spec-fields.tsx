import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { parseCacheKey, parseCachePath } from "../../../model/cache.js";
import { parseGitSource } from "../../../model/git/source.js";
import { LIMITS } from "../../../model/limits.js";
import { parseEnvText } from "../../../model/readers/env-text.js";
import {
  MAX_PRIORITY,
  MAX_TIMEOUT_DAYS,
  parseArtifactGlob,
  parseImage,
  parseName,
  parseRetries,
  parseSecretUse,
} from "../../../model/readers/job-values.js";
import { buildScriptCommand } from "../../../model/readers/script.js";
import { parseDurationWithin, parseInteger, toRecord } from "../../../model/readers/values.js";
import { parseRequirement } from "../../../model/requirements.js";
import { parseResource } from "../../../model/resources.js";
import { expandMatrix, parseAxis } from "../../../model/sweeps/matrix.js";
import { printable, truncate } from "../../../model/text.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { Checkbox, Field } from "../../components/form.js";
import { PoolField } from "../../components/pool-field.js";
import { parseField, parseLines, readPairs, readText, withFieldName } from "../../data/form-values.js";

const MAX_DEFAULT_NAME_LENGTH = 60;

export function SpecFields({ pool }: { pool?: string }) {
  return (
    <>
      <Field
        label="Command"
        name="command"
        rows={3}
        required
        mono
        placeholder="make test"
        hint="It runs with sh, or as its #! line says, in a new folder on the agent. A line that fails ends it."
      />
      <div class="fields">
        <Field label="Job name" name="name" placeholder="The start of the command" />
        <PoolField needs="operator" initial={pool} />
      </div>
      <details>
        <summary>More options</summary>
        <div class="stack">
          <Field label="Image" name="image" mono placeholder="None" hint="Runs it in a container, such as debian:12." />
          <div class="fields">
            <Field label="Git" name="git" mono placeholder="URL#ref" hint="Starts it in a clone of this repository." />
            <Field label="Git secret" name="git-secret" mono placeholder="None" hint="With its token or ssh key." />
          </div>
          <div class="fields">
            <Field label="Timeout" name="timeout" placeholder="None" hint="For each attempt, such as 30m." />
            <Field label="Retries" name="retries" placeholder="0" hint="A number, or unlimited." />
          </div>
          <div class="fields">
            <Field label="Priority" name="priority" placeholder="0" hint="Higher goes first." />
            <Field label="Count" name="count" placeholder="1" hint="Makes a batch of that many." />
          </div>
          <Field
            label="Matrix"
            name="matrix"
            rows={2}
            mono
            placeholder="NODE=20,22"
            hint="Makes a batch of every combination, one variable a line."
          />
          <div class="fields">
            <Field
              label="Labels"
              name="labels"
              rows={2}
              mono
              placeholder="os=linux"
              hint="What the agent must have, one a line, as in zone=a,b or zone!=c."
            />
            <Field
              label="Resources"
              name="resources"
              rows={2}
              mono
              placeholder="memory=4Gi"
              hint="What it holds of the agent, one a line."
            />
          </div>
          <Checkbox name="exclusive">Exclusive: wait for an agent to empty, and share it with no other job</Checkbox>
          <div class="fields">
            <Field
              label="Environment"
              name="environment"
              rows={2}
              mono
              placeholder="NAME=value"
              hint="As in an env file."
            />
            <Field
              label="Secrets"
              name="secrets"
              rows={2}
              mono
              placeholder="VARIABLE=secret-name"
              hint="Of the pool, one a line."
            />
          </div>
          <div class="fields">
            <Field
              label="Cache"
              name="cache"
              rows={2}
              mono
              placeholder="node_modules"
              hint="Folders to keep for its next run, one a line."
            />
            <Field
              label="Cache key"
              name="cache-key"
              rows={2}
              mono
              placeholder="package-lock.json"
              hint="Files that must be the same, one a line."
            />
          </div>
          <Field
            label="Artifacts"
            name="artifacts"
            rows={2}
            mono
            placeholder="dist/**"
            hint="Files to keep, one glob a line."
          />
        </div>
      </details>
    </>
  );
}

export function readSpec(form: FormData): JobSpec {
  const command = readText(form, "command").replaceAll("\r\n", "\n");
  if (!command) throw new Error("command: there is nothing to run; give one");
  const timeoutMs = parseField(form, "timeout", (given) => parseDurationWithin(given, 1, MAX_TIMEOUT_DAYS));
  const uses = parseLines(form, "secrets", parseSecretUse);
  const secrets = withFieldName("secrets", () => toRecord(uses.map(({ variable, name }) => [variable, name])));
  return create(JobSpecSchema, {
    kind: { case: "command", value: { argv: buildScriptCommand(command) } },
    // The server's default would be the quoted "sh -c" line, which nobody typed.
    name:
      parseField(form, "name", parseName) ?? truncate(printable(command.replace(/\s+/g, " ")), MAX_DEFAULT_NAME_LENGTH),
    pool: readText(form, "pool"),
    image: parseField(form, "image", parseImage),
    timeout: timeoutMs ? durationFromMs(timeoutMs) : undefined,
    retries: parseField(form, "retries", parseRetries),
    priority: parseField(form, "priority", (given) => parseInteger(given, -MAX_PRIORITY, MAX_PRIORITY)),
    batch: readBatch(form),
    git: readGit(form),
    cache: readCache(form),
    require: readPairs(form, "labels", parseRequirement),
    resources: readPairs(form, "resources", parseResource),
    exclusive: form.has("exclusive"),
    env: parseEnvText(
      `${readText(form, "environment").replaceAll("\r\n", "\n")}\n`,
      (line, problem) => new Error(`environment, line ${line}: ${problem}`),
    ),
    secrets: Object.entries(secrets).map(([variable, name]) => ({ variable, name })),
    artifacts: parseLines(form, "artifacts", parseArtifactGlob),
  });
}

function readBatch(form: FormData) {
  const count = parseField(form, "count", (given) => parseInteger(given, 1, LIMITS.jobsPerSubmission));
  const axes = parseLines(form, "matrix", parseAxis);
  if (axes.length === 0) return count ? { count } : undefined;
  if (count) throw new Error("matrix: it does not go with a count; leave one out");
  return withFieldName("matrix", () => expandMatrix(axes));
}

function readGit(form: FormData) {
  const source = parseField(form, "git", parseGitSource);
  const secret = readText(form, "git-secret");
  if (secret && !source) throw new Error("git: a git secret needs a repository; give its URL");
  return source && { ...source, secret };
}

function readCache(form: FormData) {
  const paths = parseLines(form, "cache", parseCachePath);
  const keys = parseLines(form, "cache-key", parseCacheKey);
  if (keys.length > 0 && paths.length === 0) throw new Error("cache: a cache key needs a folder to keep; name one");
  return paths.length > 0 ? { paths, keys } : undefined;
}
