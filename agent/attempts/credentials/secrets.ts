import { findMaskWarning } from "../../../model/secrets.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import { writePrivateFile } from "../../system/private-file.js";

/** Returns the variables that carry a job's secrets, or the paths of their files in `folder`. It is safe to repeat. */
export async function deliverSecrets(
  spec: JobSpec,
  values: Record<string, Uint8Array>,
  folder: string,
): Promise<{ env: Record<string, string>; warnings: string[] }> {
  const variables: [string, string][] = [];
  const warnings = new Set<string>();
  for (const { variable, name, asFile } of spec.secrets) {
    const value = Object.hasOwn(values, name) ? values[name] : undefined;
    if (!value) throw new Error(`the server sent no value for secret ${name}`);
    const text = asFile ? await writePrivateFile(folder, `secret.${variable}`, value) : Buffer.from(value).toString();
    variables.push([variable, text]);
    const warning = findMaskWarning(name, value);
    if (warning) warnings.add(warning);
  }
  return { env: Object.fromEntries(variables), warnings: [...warnings] };
}
