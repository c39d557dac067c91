import { driftExtension } from "../features/drift/extension.js";
import { repoExtension } from "../features/repo-plans/extension.js";
import { runTriggerExtension } from "../features/run-triggers/extension.js";
import type { WorkspaceExtension } from "../features/terraform/extensions/extension.js";
import { variableSetExtension } from "../features/variable-sets/extension.js";

export const WORKSPACE_EXTENSIONS: WorkspaceExtension[] = [
  variableSetExtension,
  repoExtension,
  runTriggerExtension,
  driftExtension,
];
