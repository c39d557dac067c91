import { create } from "@bufbuild/protobuf";
import { type BatchSpec, BatchSpecSchema, type Command, type JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { buildHookLine } from "../readers/script.js";
import { addDistinct } from "../readers/values.js";
import type { FieldName, SpecFieldName } from "../spec/rules.js";
import type { JobFiles } from "./files.js";
import { SCRIPT, type ValueType } from "./value-types.js";

/** A job while its options are being applied. */
export interface JobDraft {
  spec: JobSpec;
  /** The interpreter that a job file names for the job's scripts. */
  shell?: string[];
  /** The paths to upload, whose digests then become the spec's inputs. */
  inputs: string[];
}

/** The fields of the spec and of its batch, with their types. */
type AssignableFields = Pick<JobSpec, Exclude<SpecFieldName, "batch">> & {
  [Name in FieldName<BatchSpec> as `batch.${Name}`]: BatchSpec[Name];
};

/** The fields that need an option. The command line itself is not one. */
export type OptionField = keyof AssignableFields | `command.${Exclude<FieldName<Command>, "argv">}`;

type Setter<Value> = (job: JobDraft, value: Value, files: JobFiles) => unknown;

/** What one value of an option does to a job. */
export type JobEdit = (job: JobDraft, files: JobFiles) => unknown;

interface OptionTraits {
  /** The name of the flag, and of the key in a job file. */
  name: string;
  short?: string;
  /** Another key that a job file may use. */
  plural?: string;
  help: string;
  /** The help of a switch's `--no-` form, if it has one. */
  helpWhenOff?: string;
  /**
   * The option may be repeated. In a job file, a job's list or map of lists replaces that of `defaults`, and its map is
   * merged into it.
   */
  many?: "list" | "map" | "lists";
  /** Refuses a second value, for a flag that looks as if it could be repeated. For other flags the last value counts. */
  onlyOnce?: boolean;
  /** Returns the name of an earlier option that the job has, and that this one does not go with. */
  findConflict?(job: JobDraft): string | false | undefined;
  needsBatch?: boolean;
  needsItems?: boolean;
  /** The name of an earlier option that this one adds to. */
  needsOption?: string;
}

export interface JobOption<Field extends OptionField = OptionField> extends OptionTraits {
  /** The field of the spec that the option sets. */
  field: Field;
  type: Omit<ValueType<unknown>, "parse" | "listPairs">;
  /** Throws if the text is no value of this option, or contradicts `earlier`, which collects the pairs read so far. */
  read(text: string, earlier?: Map<string, unknown>): JobEdit[];
}

/** Declares an option whose `set` puts its value into the field, as by adding it to a list or a map. */
export function option<Field extends OptionField, Value>(
  declaration: OptionTraits & { field: Field; type: ValueType<Value>; set: Setter<Value> },
): JobOption<NoInfer<Field>>;
/** Declares an option whose value is the field's value. Setting a field of the batch makes the job a batch. */
export function option<Field extends keyof AssignableFields>(
  declaration: OptionTraits & { field: Field; type: ValueType<AssignableFields[NoInfer<Field>]>; many?: never },
): JobOption<NoInfer<Field>>;
export function option(
  declaration: OptionTraits & { field: OptionField; type: ValueType<unknown>; set?: Setter<unknown> },
): JobOption {
  const { set = assignField(declaration.field), ...traits } = declaration;
  return {
    ...traits,
    read(text, earlier = new Map()) {
      const value = traits.type.parse(text);
      addDistinct(earlier, traits.type.listPairs?.(value) ?? []);
      // Only a switch with a `--no-` form makes a difference between being off and being left out.
      if (value === false && !traits.helpWhenOff) return [];
      return [(job, files) => set(job, value, files)];
    },
  };
}

/** Declares an option whose value is a script, which the job file's shell is to run. */
export function hookOption<Field extends "before" | "after" | "afterStart" | "beforeStop">(
  declaration: Pick<OptionTraits, "name" | "help"> & { field: Field },
): JobOption<NoInfer<Field>> {
  const set: Setter<string> = ({ spec, shell }, script) => {
    spec[declaration.field] = buildHookLine(script, shell);
  };
  return option({ ...declaration, onlyOnce: true, type: SCRIPT, set });
}

function assignField(field: OptionField): Setter<unknown> {
  const [name = "", batchField] = field.split(".");
  return ({ spec }, value) => {
    if (batchField) spec.batch = { ...(spec.batch ?? create(BatchSpecSchema)), [batchField]: value };
    else Reflect.set(spec, name, value);
  };
}
