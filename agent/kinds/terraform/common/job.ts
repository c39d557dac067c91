import { create } from "@bufbuild/protobuf";
import {
  EngineSettingsSchema,
  type JobSpec,
  Terraform_PlanOptionsSchema,
} from "../../../../proto/gen/muster/v1/job_pb.js";
import type { EngineName } from "../../../engines/vendors.js";
import type { JobContext } from "../../common/kind.js";

/** What `prepare` records in the journal for the later methods. The keys are a stored format. */
export type TerraformNotes = {
  engine: EngineName;
  version: string;
  /** The root module's path, relative to the job's folder, with links resolved. */
  root: string;
  /** `directory` and `acceptsNewPath` are copied from the plan's options. */
  directory?: string;
  acceptsNewPath?: boolean;
  /** The digest of the state that the job started from, if Muster held one. */
  stateDigest: string | null;
  /** The engine's named workspace. The notes of an older agent lack it. */
  tfWorkspace?: string;
  /** The workspace's variables that the engine reads as HCL expressions. */
  hclVariables?: string[];
  /** For an apply that verifies its plan: the file that says that the engine has printed the plan's JSON. */
  shownMarker?: string;
};

export function getNotes({ notes }: JobContext): TerraformNotes {
  return notes as TerraformNotes;
}

export function getTerraformSpec({ kind }: JobSpec) {
  if (kind.case !== "terraform") throw new Error("the job is neither a plan nor an apply");
  const { options = create(Terraform_PlanOptionsSchema), engine = create(EngineSettingsSchema) } = kind.value;
  return { ...kind.value, options, engine };
}

export function isApply(spec: JobSpec): boolean {
  return getTerraformSpec(spec).planId !== "";
}
