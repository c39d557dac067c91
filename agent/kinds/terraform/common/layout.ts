import { MiB } from "../../../../model/units.js";

// The files in a job's folder. Muster's own are beside the configuration, so that no uploaded file can pose as one.
export const CONFIG = "config";
export const STATE = "terraform.tfstate";
export const PLAN = "saved.tfplan";
export const PLAN_JSON = "plan.json";
export const MAX_PLAN_JSON_BYTES = 256 * MiB;
/** A link to the folder of the job's secrets. */
export const PRIVATE = "private";
/** A folder with the server's certificate, if the engine needs it. */
export const CERTIFICATES = "certificates";
export const MANIFEST = "manifest.json";
export const INPUT_LIST = "inputs.json";
export const WORKSPACE_PATH_USED = "workspace-path.used";

// These paths are relative to the root module.
export const DATA_DIR = ".terraform";
export const PROVIDERS = `${DATA_DIR}/providers`;
export const BACKEND_RECORD = `${DATA_DIR}/terraform.tfstate`;
export const LOCK_FILE = ".terraform.lock.hcl";
export const ERRORED_STATE = "errored.tfstate";
