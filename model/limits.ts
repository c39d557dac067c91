import { KiB, MiB } from "./units.js";

/** The limits that the rules in `proto/` cannot state. docs/reference/limits.md lists both kinds. */
export const LIMITS = {
  requestBytes: 32 * MiB,
  /** The size of a request that needs no token. */
  publicRequestBytes: 4 * KiB,
  /** The size of a request that trades an OIDC token, which may list hundreds of groups. */
  exchangeRequestBytes: 32 * KiB,
  /** The size of one text or byte string in a request. */
  valueBytes: 4 * MiB,
  /**
   * The values in a request, and in a list or map whose rules state no limit. The longest command line fits in this.
   */
  values: 60_000,
  /** The values in a request whose rules allow long lists, such as a submission. */
  valuesPerBulkRequest: 3_000_000,
  objectsPerRequest: 500_000,
  requestDepth: 100,
  /** The unknown fields in one message. A newer client may send a few. */
  unknownFields: 1000,
  /** Linux refuses to start a program with a longer argument or NAME=value. */
  stringBytes: 128 * KiB - 1,
  argvBytes: 512 * KiB,
  envBytes: 256 * KiB,
  /** Each member of a batch counts as a job. */
  jobsPerSubmission: 1_000_000,
  needsPerSubmission: 100_000,
  allOrNothingMembers: 10_000,
  /** Schedules fire one after another, so each tick must be over in seconds. */
  jobsPerTick: 100_000,
  /** The size of a schedule's specs with their items, which must fit in the lines of a backup. */
  scheduleBytes: 4 * MiB,
  /** The size of one input, or of one attempt's artifacts, both packed and unpacked. */
  archiveBytes: 10 * 1024 * MiB,
  archiveEntries: 1_000_000,
  /** The server reads a state whole, to check it. */
  stateBytes: 128 * MiB,
  /** The outputs of one state, when they are read without it. */
  outputBytes: 16 * MiB,
  /** The files of one policy. */
  policyBytes: MiB,
  /** The JSON of a plan that policies check. conftest needs many times as much memory. */
  policyPlanBytes: 64 * MiB,
  /** What one run of conftest may take. */
  policyMs: 30_000,
  policyMemoryBytes: 2048 * MiB,
  /** How long a deleted workspace is kept. */
  undeleteDays: 30,
  secretBytes: 64 * KiB,
  /** The supervisor keeps each of a job's secrets in memory, in every encoding that it masks. */
  secretBytesPerJob: 256 * KiB,
  /** The total size of the earlier values of its secrets that a plan or an apply also masks. */
  earlierSecretBytesPerJob: 256 * KiB,
  /** Masking a shorter secret would garble ordinary text, and so give the secret away. */
  minMaskedBytes: 4,
  /** The length of the server's secret key, in characters. */
  minKeyLength: 32,
  /** Webhooks that cover all pools have a separate allowance of the same size. */
  webhooksPerPool: 20,
  pendingPerWebhook: 10_000,
  streamsPerCaller: 5000,
  /** More than one caller may hold open, so that its short calls, such as heartbeats, always find room. */
  streamsPerConnection: 6000,
  /** How many of one caller's requests may be arriving at a time. */
  incomingRequestsPerCaller: 1000,
  failedLoginsPerMinute: 100,
  /** The sign-ins of one token. Each stays in the audit trail for a year, which a viewer must not be able to flood. */
  signInsPerMinute: 60,
  /** The tokens that one trust rule gives, on each replica. */
  exchangesPerMinute: 1000,
  /** How long the token that a program gets by logging in through the browser lasts. */
  loginDays: 30,
  /** How long `muster login` waits for its user, and its code lasts. */
  loginWaitMinutes: 10,
  /** How often the identity provider is asked about someone who is in a team. */
  providerCheckMs: 45_000,
  /** How long a person keeps their rights after the identity provider last vouched for them. */
  confirmationHours: 24,
  /** The valid logins of one token, with those that they have approved in turn. */
  loginsPerToken: 100,
} as const;
