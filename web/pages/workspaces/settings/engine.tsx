import { DEFAULT_TF_WORKSPACE } from "../../../../model/engine-environment.js";
import { Engine } from "../../../../proto/gen/muster/v1/job_pb.js";
import { Field } from "../../../components/form.js";
import { defineValue } from "./edits.js";
import { isSourceFixed } from "./repository.js";
import { ensureEngine, type Section, type SectionProps } from "./section.js";

const ENGINES: [string, string][] = [
  [String(Engine.UNSPECIFIED), "Any that the agent has"],
  [String(Engine.TOFU), "OpenTofu"],
  [String(Engine.TERRAFORM), "Terraform"],
];

export const ENGINE: Section = {
  title: "Engine",
  Fields,
  settings: [
    defineValue(
      "engine",
      "the engine",
      ({ engine }) => String(engine?.engine ?? Engine.UNSPECIFIED),
      (settings, value) => Object.assign(ensureEngine(settings), { engine: Number(value) }),
    ),
    defineValue(
      "version",
      "the engine's version",
      ({ engine }) => engine?.version ?? "",
      (settings, value) => Object.assign(ensureEngine(settings), { version: /^any$/i.test(value) ? "" : value }),
    ),
    defineValue(
      "tf_workspace",
      "the named workspace",
      ({ engine }) => engine?.tfWorkspace ?? "",
      (settings, value) =>
        Object.assign(ensureEngine(settings), { tfWorkspace: value === DEFAULT_TF_WORKSPACE ? "" : value }),
    ),
    defineValue(
      "working_directory",
      "the working directory",
      ({ workingDirectory }) => workingDirectory,
      (settings, value) => Object.assign(settings, { workingDirectory: tidyPath(value) }),
    ),
  ],
};

/** A leading slash stays, for the server to refuse. */
function tidyPath(path: string): string {
  const parts = path.split("/").filter((part) => part !== "" && part !== ".");
  return (path.startsWith("/") ? "/" : "") + parts.join("/");
}

function Fields(props: SectionProps) {
  const { engine, workingDirectory, repo } = props.initial;
  return (
    <>
      <div class="fields">
        <Field label="Program" name="engine" options={ENGINES} initial={String(engine?.engine)} />
        <Field
          label="Version"
          name="version"
          initial={engine?.version}
          mono
          placeholder="Any"
          hint="Or a constraint, such as ~> 1.9."
        />
      </div>
      <div class="fields">
        <Field
          label="Working directory"
          name="working_directory"
          initial={workingDirectory}
          readOnly={repo && isSourceFixed(props)}
          mono
          placeholder="."
          hint="The root module's path in its repository."
        />
        <Field
          label="Named workspace"
          name="tf_workspace"
          initial={engine?.tfWorkspace}
          mono
          placeholder={DEFAULT_TF_WORKSPACE}
          hint="The value of terraform.workspace."
        />
      </div>
    </>
  );
}
