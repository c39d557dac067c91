import { create } from "@bufbuild/protobuf";
import { parseLabel, parseResource } from "../../../model/fit.js";
import { UNLIMITED } from "../../../model/retries.js";
import { printable, truncate } from "../../../model/text.js";
import { type JobSpec, JobSpecSchema } from "../../../proto/gen/muster/v1/job_pb.js";
import { Field } from "../../components/form.js";
import { PoolField } from "../../components/pool-field.js";
import { duration, integer, lines, pairs, text } from "../../data/form-values.js";

const LONGEST_DEFAULT_NAME = 60;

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
        hint="It runs with sh -c, in a new folder on the agent."
      />
      <div class="fields">
        <Field label="Job name" name="name" placeholder="The start of the command" />
        <PoolField initial={pool} />
      </div>
      <details>
        <summary>More options</summary>
        <div class="stack">
          <Field label="Image" name="image" mono placeholder="None" hint="Runs it in a container, such as debian:12." />
          <div class="fields">
            <Field label="Timeout" name="timeout" placeholder="None" hint="For each attempt, such as 30m." />
            <Field label="Retries" name="retries" placeholder="0" hint="A number, or unlimited." />
          </div>
          <div class="fields">
            <Field label="Priority" name="priority" placeholder="0" hint="Higher goes first." />
            <Field label="Count" name="count" placeholder="1" hint="Makes a batch of that many." />
          </div>
          <div class="fields">
            <Field
              label="Labels"
              name="labels"
              rows={2}
              mono
              placeholder="os=linux"
              hint="What the agent must have, one a line."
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
          <div class="fields">
            <Field label="Environment" name="environment" rows={2} mono placeholder="NAME=value" hint="One a line." />
            <Field
              label="Secrets"
              name="secrets"
              rows={2}
              mono
              placeholder="VARIABLE=secret-name"
              hint="Of the pool, one a line."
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

export function specOf(form: FormData): JobSpec {
  const command = text(form, "command");
  const count = integer(form, "count");
  const secrets = pairs(form, "secrets", (variable, name) => [variable, name.trim()]);
  return create(JobSpecSchema, {
    kind: { case: "command", value: { argv: ["sh", "-c", command] } },
    // The server's default would be the quoted "sh -c" line, which nobody typed.
    name: text(form, "name") || truncate(printable(command.replace(/\s+/g, " ")), LONGEST_DEFAULT_NAME),
    pool: text(form, "pool"),
    image: text(form, "image"),
    timeout: duration(form, "timeout"),
    retries: /^unlimited$/i.test(text(form, "retries")) ? UNLIMITED : integer(form, "retries"),
    priority: integer(form, "priority"),
    batch: count ? { count } : undefined,
    require: pairs(form, "labels", parseLabel),
    resources: pairs(form, "resources", parseResource),
    env: pairs(form, "environment", (name, value) => [name, value]),
    secrets: Object.entries(secrets).map(([variable, name]) => ({ variable, name })),
    artifacts: lines(form, "artifacts").map((glob) => glob.trim()),
  });
}
