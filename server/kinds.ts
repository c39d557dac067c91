import type { Kinds } from "./jobs/kinds.js";
import { terraformHooks } from "./terraform/hooks.js";

export const KINDS: Kinds = { terraform: terraformHooks };
