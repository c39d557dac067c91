// Both functions keep every field that they do not name, so a new field needs nothing here unless it has a default.
import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { DEFAULT_GRACE_MS, DEFAULT_STOP_SIGNAL, isFencedByDefault } from "../../../model/spec/fields.js";
import { getArgv } from "../../../model/spec/kinds.js";
import { isPerAgentStrategy, toStrategyName } from "../../../model/strategies.js";
import { formatCommandLine, printable, truncate } from "../../../model/text.js";
import {
  type BatchSpec,
  BatchSpecSchema,
  Interactive,
  type JobSpec,
  JobSpecSchema,
  When,
} from "../../../proto/gen/muster/v1/job_pb.js";
import { DEFAULT_POOL } from "../../base/pools/access.js";

const DEFAULT_NAME_LENGTH = 60;
const MAP_FIELDS = JobSpecSchema.fields.filter(({ fieldKind }) => fieldKind === "map");

/**
 * Gives specs that mean the same the same bytes, on which idempotency keys and the scheduler's queues rely. It leaves
 * out a batch's items, since each is stored with its member.
 */
export function normalizeSpec(request: JobSpec): JobSpec {
  const spec = {
    ...request,
    resources: Object.fromEntries(Object.entries(request.resources).filter(([, amount]) => amount > 0)),
    secrets: request.secrets.toSorted((a, b) => (a.variable < b.variable ? -1 : 1)),
    ports: [...new Set(request.ports)].sort((a, b) => a - b),
    batch: normalizeBatch(request),
    when: request.when === When.SUCCESS ? When.UNSPECIFIED : request.when,
  };
  for (const { localName } of MAP_FIELDS) Reflect.set(spec, localName, sortByKey(Reflect.get(spec, localName)));
  return spec;
}

/** Fills in what both the request and the job's kind have left unset. */
export function fillDefaults(spec: JobSpec): JobSpec {
  const { group } = spec;
  return {
    ...spec,
    name: spec.name || buildDefaultName(spec),
    pool: spec.pool || DEFAULT_POOL,
    stopSignal: spec.stopSignal || chooseStopSignal(spec),
    grace: spec.grace ?? durationFromMs(DEFAULT_GRACE_MS),
    fence: spec.fence ?? isFencedByDefault(spec),
    group: group && { ...group, limit: group.limit || 1 },
  };
}

function buildDefaultName(spec: JobSpec): string {
  const commandLine = formatCommandLine(getArgv(spec).slice(0, DEFAULT_NAME_LENGTH));
  return truncate(printable(commandLine), DEFAULT_NAME_LENGTH);
}

function normalizeBatch({ batch, strategy }: JobSpec): BatchSpec | undefined {
  if (batch) return { ...batch, count: batch.count || batch.items.length || 1, items: [] };
  return isPerAgentStrategy(toStrategyName(strategy)) ? create(BatchSpecSchema, { count: 1 }) : undefined;
}

function sortByKey(map: object): object {
  return Object.fromEntries(Object.entries(map).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** A shell on a terminal ignores SIGTERM, and passes a hang-up on to its own jobs. */
function chooseStopSignal({ interactive }: JobSpec): string {
  return interactive === Interactive.TERMINAL ? "SIGHUP" : DEFAULT_STOP_SIGNAL;
}
