import { create, equals } from "@bufbuild/protobuf";
import { findEnvironmentProblem } from "../../../../model/engine-environment.js";
import { LIMITS } from "../../../../model/limits.js";
import { refusal } from "../../../../model/refusal.js";
import { quoted } from "../../../../model/text.js";
import { formatSize } from "../../../../model/units.js";
import {
  type EngineSettings,
  JobSpecSchema,
  type SecretUse,
  SecretUseSchema,
  type Terraform_PlanOptions,
} from "../../../../proto/gen/muster/v1/job_pb.js";
import type { WorkspaceSettings } from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { checkSecrets } from "../../../base/secrets/uses.js";
import { checkEnvironment } from "../../../core/submit/check-spec.js";
import type { Queries } from "../../../platform/db/database.js";

const IDENTIFIER = /^[\p{L}_][\p{L}\p{N}_-]*$/u;
const CONSTRAINT = /^\s*(=|!=|[<>]=?|~>)?\s*v?\d+(\.\d+){0,2}(-[\w.]+)?\s*$/;
// The engines allow only characters that need no escaping in a URL's path.
const TF_WORKSPACE_NAME = /^(?!\.\.?$)[\w.~$&+=:@-]*$/;

// Commas separate the tags of a search.
const TAG = /^[^\s\p{C},=][^\p{C},=]{0,254}(=[^\p{C},]{1,256})?$/u;
const LEAVES_FOLDER = /^\/|(^|\/)\.\.(\/|$)/;

export function checkPlanOptions(options: Terraform_PlanOptions): void {
  if (options.refreshOnly && (options.destroy || options.skipRefresh || options.replace.length > 0))
    throw refusal("invalid", "a refresh-only plan cannot also destroy, replace or skip the refresh");
  if (options.cloudHostname && options.ownBackend)
    throw refusal("invalid", "a configuration cannot have both a cloud block and a backend of its own");
  checkHclVariables(options);
  const outside = [options.directory, ...options.varFiles].find((path) => LEAVES_FOLDER.test(path));
  if (outside !== undefined) throw refusal("invalid", `${quoted(outside)} is not a path inside the job's folder`);
  checkVariables(options.variables, [...options.targets, ...options.replace, ...options.varFiles]);
}

/** Refuses settings that would get every plan of the workspace refused. */
export function checkWorkspaceSettings(workspace: string, settings: WorkspaceSettings): void {
  checkEnvironment(settings);
  const { tags, workingDirectory, stateOnly, requireApproval, engine } = settings;
  const badTag = tags.find((tag) => !TAG.test(tag));
  if (badTag !== undefined)
    throw refusal("invalid", `${quoted(badTag)} is not a tag; write KEY or KEY=VALUE, without commas`, "settings.tags");
  if (LEAVES_FOLDER.test(workingDirectory))
    throw refusal(
      "invalid",
      `the working directory ${quoted(workingDirectory)} is not a path inside a repository`,
      "settings.working_directory",
    );
  if (stateOnly && requireApproval)
    throw refusal(
      "invalid",
      "a workspace that only stores state has no plans to approve; choose one of the two",
      "settings.state_only",
    );
  if (engine) checkEngineSettings(engine);
  const problem = findEnvironmentProblem(settings.env, workspace, engine?.tfWorkspace ?? "");
  if (problem) throw refusal("invalid", problem, "settings.env");
}

/** Only newly added secrets must exist. One that is missing already, as after an undelete, must not block other changes. */
export function checkAddedSecrets(db: Queries, pool: string, before: SecretUse[], after: SecretUse[]): Promise<void> {
  const added = after.filter((use) => !before.some((old) => equals(SecretUseSchema, old, use)));
  return checkSecrets(db, [create(JobSpecSchema, { pool, secrets: added })], "settings.secrets");
}

function checkEngineSettings(engine: EngineSettings): void {
  checkHclVariables(engine);
  if (engine.version && !engine.version.split(",").every((part) => CONSTRAINT.test(part)))
    throw refusal(
      "invalid",
      `${quoted(engine.version)} is not a version, or a constraint such as "~> 1.9"`,
      "settings.engine.version",
    );
  if (!TF_WORKSPACE_NAME.test(engine.tfWorkspace))
    throw refusal(
      "invalid",
      `${quoted(engine.tfWorkspace)} is not a name that Terraform allows for a workspace`,
      "settings.engine.tf_workspace",
    );
  checkVariables(engine.variables, [], "settings.engine.variables");
  checkVariables(engine.backendConfig, [], "settings.engine.backend_config");
}

function checkHclVariables({ variables, hclVariables }: EngineSettings | Terraform_PlanOptions): void {
  const unset = hclVariables.find((name) => !Object.hasOwn(variables, name));
  if (unset !== undefined) throw refusal("invalid", `${quoted(unset)} is listed as an HCL variable, and has no value`);
}

function checkVariables(variables: Record<string, string>, others: string[], field?: string): void {
  const badName = Object.keys(variables).find((name) => !IDENTIFIER.test(name));
  if (badName !== undefined) throw refusal("invalid", `${quoted(badName)} is not a name that Terraform allows`, field);
  const sizes = [...Object.entries(variables).map((entry) => entry.join("=")), ...others].map((text) =>
    Buffer.byteLength(text),
  );
  // Each variable ends up on a command line or in the environment, and 20 bytes are left for its prefix.
  const maxBytes = LIMITS.stringBytes - 20;
  const maxTotalBytes = LIMITS.envBytes;
  if (sizes.some((size) => size > maxBytes) || sizes.reduce((sum, size) => sum + size, 0) > maxTotalBytes) {
    throw refusal(
      "invalid",
      `the limit is ${maxBytes} bytes for a variable, and ${formatSize(maxTotalBytes)} for all; use --var-file`,
      field,
    );
  }
}
