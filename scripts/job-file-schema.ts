// Rewrites docs/job-file.schema.json, from the declarations of the job options.
import { writeFileSync } from "node:fs";
import { buildJobFileSchema } from "../model/job-file/schema.js";

writeFileSync(
  new URL("../docs/job-file.schema.json", import.meta.url),
  `${JSON.stringify(buildJobFileSchema(), null, 2)}\n`,
);
