import { create } from "@bufbuild/protobuf";
import { BatchSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { isPerAgentStrategy, toStrategyName } from "../strategies.js";
import type { Sweep } from "../sweeps/items.js";
import { type Axis, expandMatrix, formatAxisValues, parseAxis } from "../sweeps/matrix.js";
import type { JobFiles } from "./files.js";
import { type JobDraft, option } from "./option.js";
import { text, type ValueType } from "./value-types.js";

const AXIS: ValueType<Axis> = {
  ...text("name=a,b"),
  parse: parseAxis,
  joinList: formatAxisValues,
  listPairs: ([name, values]) => [[name, formatAxisValues(values)]],
};

/** What each job's options have given so far. Its members are every combination of these. */
const dimensions = new WeakMap<JobDraft, { rows?: Sweep; axes: Map<string, string[]> }>();

export const SWEEP_OPTIONS = [
  option({
    name: "each-row",
    help: "make a member for each row of a CSV file (- is stdin), with its columns as variables",
    onlyOnce: true,
    findConflict,
    type: text("file"),
    field: "batch.variables",
    set: async (job, file, files) => setMembers(job, new Map(), await files.readRows(file), files),
  }),
  option({
    name: "matrix",
    many: "lists",
    help: "make a member for each of these values of a variable, in every combination with the others",
    findConflict,
    type: AXIS,
    field: "batch.variables",
    set: (job, [name, values], files) => {
      const { rows, axes = new Map() } = dimensions.get(job) ?? {};
      setMembers(job, axes.set(name, values), rows, files);
    },
  }),
];

function setMembers(job: JobDraft, axes: Map<string, string[]>, rows: Sweep | undefined, { limits }: JobFiles): void {
  dimensions.set(job, { rows, axes });
  job.spec.batch = create(BatchSpecSchema, expandMatrix([...axes], rows, limits));
}

function findConflict({ spec: { batch, strategy } }: JobDraft): string | false {
  if (batch && batch.variables.length === 0) return batch.items.length > 0 ? "each-line" : "count";
  return isPerAgentStrategy(toStrategyName(strategy)) && `strategy ${toStrategyName(strategy)}`;
}
