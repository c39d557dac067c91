import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type Client, createClient } from "@connectrpc/connect";
import { LIMITS } from "../model/limits.js";
import { refusal } from "../model/refusal.js";
import { formatSize } from "../model/units.js";
import { ActivityService } from "../proto/gen/muster/v1/activity_service_pb.js";
import { AuditService } from "../proto/gen/muster/v1/audit_service_pb.js";
import { BackupService } from "../proto/gen/muster/v1/backup_service_pb.js";
import { FileService } from "../proto/gen/muster/v1/file_service_pb.js";
import { FleetService } from "../proto/gen/muster/v1/fleet_service_pb.js";
import { IdentityService } from "../proto/gen/muster/v1/identity_service_pb.js";
import type { Job, JobSpecSchema } from "../proto/gen/muster/v1/job_pb.js";
import {
  JobService,
  type ReadLogsResponse,
  SubmitJobsRequestSchema,
  type WatchBatchResponse,
} from "../proto/gen/muster/v1/job_service_pb.js";
import { PoolService } from "../proto/gen/muster/v1/pool_service_pb.js";
import { ScheduleService } from "../proto/gen/muster/v1/schedule_service_pb.js";
import { SecretService } from "../proto/gen/muster/v1/secret_service_pb.js";
import { TerraformService } from "../proto/gen/muster/v1/terraform_service_pb.js";
import { TokenService } from "../proto/gen/muster/v1/token_service_pb.js";
import { WebhookService } from "../proto/gen/muster/v1/webhook_service_pb.js";
import type { Downloaded, DownloadOptions } from "./files/artifacts.js";
import { Channel, type TransferOptions } from "./files/channel.js";
import type { WantedInputs } from "./files/inputs.js";
import { type LogOptions, readLogs, type WatchOptions, watchBatch, watchJob } from "./follow.js";
import { findEndpoint } from "./login.js";
import { type Patience, retrying } from "./retry.js";
import { type Endpoint, openConnection } from "./transport.js";

export type ConnectOptions = Partial<Endpoint & Patience>;
export type JobInit = MessageInitShape<typeof JobSpecSchema>;

export interface SubmitOptions {
  /** Defaults to a random one, which makes this call's own retries safe. */
  idempotencyKey?: string;
  signal?: AbortSignal;
}

export interface Muster {
  readonly url: string;
  readonly jobs: Client<typeof JobService>;
  readonly files: Client<typeof FileService>;
  readonly schedules: Client<typeof ScheduleService>;
  readonly terraform: Client<typeof TerraformService>;
  readonly secrets: Client<typeof SecretService>;
  readonly identity: Client<typeof IdentityService>;
  readonly fleet: Client<typeof FleetService>;
  readonly activity: Client<typeof ActivityService>;
  readonly pools: Client<typeof PoolService>;
  readonly tokens: Client<typeof TokenService>;
  readonly audit: Client<typeof AuditService>;
  readonly webhooks: Client<typeof WebhookService>;
  readonly backups: Client<typeof BackupService>;
  submit(job: JobInit, options?: SubmitOptions): Promise<Job>;
  /** All or none. */
  submitAll(jobs: JobInit[], options?: SubmitOptions): Promise<Job[]>;
  /** A job's output, which goes on from the same byte after a broken connection. */
  logs(id: string, options?: LogOptions): AsyncGenerator<ReadLogsResponse>;
  /** The job now and as it changes, until it has ended. */
  watch(id: string, options?: WatchOptions): AsyncGenerator<Job>;
  /** A batch as it changes, with each member's result once, until it has ended. */
  watchBatch(id: string, options?: WatchOptions): AsyncGenerator<WatchBatchResponse>;
  /** The job or batch once it has ended. */
  wait(id: string, options?: WatchOptions): Promise<Job>;
  /** Packs and sends each file or folder once, unless its pool has it. Returns each entry's digests, for `inputs`. */
  uploadInputs(wanted: WantedInputs[], options?: TransferOptions): Promise<string[][]>;
  /** Unpacks a job's artifacts in the folder, or those of a batch's members in a folder each, named by index. */
  downloadArtifacts(id: string, folder: string, options?: DownloadOptions): Promise<Downloaded>;
  close(): void;
}

const DEFAULT_RETRY_MS = 10_000;

/** Makes a client. Whatever is left out comes from MUSTER_URL and MUSTER_TOKEN, then from the saved login. */
export function connect({ retryForMs = DEFAULT_RETRY_MS, onRetry, ...given }: ConnectOptions = {}): Muster {
  const endpoint = findEndpoint(given);
  const { url } = endpoint;
  const connection = openConnection(endpoint);
  const transport = retrying(connection.transport, url, { retryForMs, onRetry });
  const jobs = createClient(JobService, transport);
  const source = { jobs, url, retryForMs, onRetry };
  const channel = (options: TransferOptions) =>
    new Channel(connection.transport, { url, retryForMs, onRetry, ...options });

  async function submitAll(specs: JobInit[], { idempotencyKey, signal }: SubmitOptions = {}): Promise<Job[]> {
    const request = create(SubmitJobsRequestSchema, {
      jobs: specs,
      idempotencyKey: idempotencyKey || crypto.randomUUID(),
    });
    // The server would hang up in mid-upload, which looks like an outage.
    if (toBinary(SubmitJobsRequestSchema, request).length > LIMITS.requestBytes) {
      throw refusal(
        "invalid",
        `the jobs are larger than the limit of ${formatSize(LIMITS.requestBytes)} a request; split them`,
      );
    }
    return (await jobs.submitJobs(request, { signal })).jobs;
  }

  return {
    url,
    jobs,
    files: createClient(FileService, transport),
    schedules: createClient(ScheduleService, transport),
    terraform: createClient(TerraformService, transport),
    secrets: createClient(SecretService, transport),
    identity: createClient(IdentityService, transport),
    fleet: createClient(FleetService, transport),
    activity: createClient(ActivityService, transport),
    pools: createClient(PoolService, transport),
    tokens: createClient(TokenService, transport),
    audit: createClient(AuditService, transport),
    webhooks: createClient(WebhookService, transport),
    backups: createClient(BackupService, transport),
    submitAll,
    submit: async (job, options) => present((await submitAll([job], options))[0]),
    logs: (id, options = {}) => readLogs(source, id, options),
    watch: (id, options = {}) => watchJob(source, id, options),
    watchBatch: (id, options = {}) => watchBatch(source, id, options),
    async wait(id, options = {}) {
      let last: Job | undefined;
      for await (const job of watchJob(source, id, options)) last = job;
      return present(last);
    },
    // Loaded on demand, since most commands move no files.
    uploadInputs: async (wanted, options = {}) =>
      (await import("./files/inputs.js")).uploadInputs(channel(options), wanted),
    downloadArtifacts: async (id, folder, { attempt, ...options } = {}) =>
      (await import("./files/artifacts.js")).downloadArtifacts(channel(options), id, folder, attempt),
    close: connection.close,
  };
}

/** Protobuf makes every message field optional, even those that a reply always has. */
export function present<T>(value: T | undefined): T {
  if (value === undefined) throw new Error("the server's reply is incomplete");
  return value;
}
