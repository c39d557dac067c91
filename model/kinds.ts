import type { EngineSettings, JobSpec } from "../proto/gen/muster/v1/job_pb.js";

/** What a job runs, as a command line for people to read. */
export function argvOf({ kind }: Pick<JobSpec, "kind">): string[] {
  if (kind.case !== "terraform") return kind.value?.argv ?? [];
  const { workspace, planId, options } = kind.value;
  return [planId ? "apply" : "plan", ...(options?.destroy ? ["--destroy"] : []), workspace || planId];
}

/** A spec as viewers and planners see it: with the names of variables, and not their values. */
export function withoutValues(spec: JobSpec): JobSpec {
  const env = namesOnly(spec.env);
  if (spec.kind.case !== "terraform") return { ...spec, env };
  const { options, engine } = spec.kind.value;
  const value = {
    ...spec.kind.value,
    options: options && { ...options, variables: namesOnly(options.variables) },
    engine: engine && engineWithoutValues(engine),
  };
  return { ...spec, env, kind: { case: "terraform", value } };
}

export function engineWithoutValues(engine: EngineSettings): EngineSettings {
  return { ...engine, variables: namesOnly(engine.variables), backendConfig: namesOnly(engine.backendConfig) };
}

export function namesOnly(variables: Record<string, string>): Record<string, string> {
  return Object.fromEntries(Object.keys(variables).map((name) => [name, ""]));
}
