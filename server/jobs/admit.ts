import { create } from "@bufbuild/protobuf";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import { LIMITS } from "../../model/limits.js";
import { refusal } from "../../model/refusal.js";
import { commandLine, printable, quoted, truncate } from "../../model/text.js";
import { formatSize } from "../../model/units.js";
import { type JobSpec, JobSpecSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { DEFAULT_POOL } from "../pools/pools.js";

const DEFAULT_GRACE_MS = 10_000;
const DEFAULT_NAME_LENGTH = 60;

/** Checks a spec against the limits, and fills in its defaults. Every new job passes through here. */
export function admit(spec: JobSpec): JobSpec {
  // Ignoring a newer client's field could run the job where, or when, it must not run.
  if (spec.$unknown?.length || spec.kind.value?.$unknown?.length) {
    throw refusal("invalid", "the job asks for something that this server does not know; upgrade the server");
  }
  const badName = Object.keys(spec.env).find((name) => !/^(?!MUSTER_JOB_)[^=]+$/.test(name));
  if (badName !== undefined) {
    throw refusal(
      "invalid",
      `a variable's name must not be empty, contain = or start with MUSTER_JOB_, as ${quoted(badName)} does`,
    );
  }
  const argv = spec.kind.value?.argv ?? [];
  const variables = Object.entries(spec.env).map(([name, value]) => `${name}=${value}`);
  checkSizes(argv, "an argument", "the command line", LIMITS.argvBytes);
  checkSizes(variables, "a variable", "the environment", LIMITS.envBytes);
  return create(JobSpecSchema, {
    kind: { case: "command", value: { argv } },
    name: spec.name || truncate(printable(commandLine(argv.slice(0, DEFAULT_NAME_LENGTH))), DEFAULT_NAME_LENGTH),
    pool: spec.pool || DEFAULT_POOL,
    // Sorted, so that the same job always has the same bytes, which its idempotency key stands for.
    env: Object.fromEntries(Object.entries(spec.env).sort(([a], [b]) => (a < b ? -1 : 1))),
    timeout: spec.timeout,
    retries: spec.retries,
    stopSignal: spec.stopSignal || "SIGTERM",
    grace: spec.grace ?? durationFromMs(DEFAULT_GRACE_MS),
    fence: spec.fence ?? spec.retries > 0,
  });
}

function checkSizes(strings: string[], one: string, all: string, limit: number): void {
  let total = 0;
  for (const string of strings) {
    const bytes = Buffer.byteLength(string);
    if (bytes > LIMITS.stringBytes) {
      throw refusal("invalid", `${one} has ${bytes} bytes, and the limit is ${LIMITS.stringBytes}; pass it in a file`);
    }
    // The kernel counts the terminator and the pointer too.
    total += bytes + 9;
  }
  if (total > limit) {
    throw refusal("invalid", `${all} takes ${total} bytes, and the limit is ${formatSize(limit)}; pass it in a file`);
  }
}
