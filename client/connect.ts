import { setMaxListeners } from "node:events";
import type { Duplex } from "node:stream";
import { type Client, Code, ConnectError, createClient } from "@connectrpc/connect";
import { ActivityService } from "../proto/gen/muster/v1/activity_service_pb.js";
import { AuditService } from "../proto/gen/muster/v1/audit_service_pb.js";
import { BackupService } from "../proto/gen/muster/v1/backup_service_pb.js";
import { FederationService } from "../proto/gen/muster/v1/federation_service_pb.js";
import { FileService } from "../proto/gen/muster/v1/file_service_pb.js";
import { FleetService } from "../proto/gen/muster/v1/fleet_service_pb.js";
import { IdentityService } from "../proto/gen/muster/v1/identity_service_pb.js";
import { MachineService } from "../proto/gen/muster/v1/machine_service_pb.js";
import { PeopleService } from "../proto/gen/muster/v1/people_service_pb.js";
import { PolicyService } from "../proto/gen/muster/v1/policy_service_pb.js";
import { PoolService } from "../proto/gen/muster/v1/pool_service_pb.js";
import { RepoService } from "../proto/gen/muster/v1/repo_service_pb.js";
import { ScheduleService } from "../proto/gen/muster/v1/schedule_service_pb.js";
import { SecretService } from "../proto/gen/muster/v1/secret_service_pb.js";
import { TerraformService } from "../proto/gen/muster/v1/terraform_service_pb.js";
import { TokenService } from "../proto/gen/muster/v1/token_service_pb.js";
import { TriggerService } from "../proto/gen/muster/v1/trigger_service_pb.js";
import { TunnelService } from "../proto/gen/muster/v1/tunnel_service_pb.js";
import { VariableSetService } from "../proto/gen/muster/v1/variable_set_service_pb.js";
import { WebhookService } from "../proto/gen/muster/v1/webhook_service_pb.js";
import { type ConnectOptions, connectForJobs, type JobClient } from "./job-client.js";
import { findEndpoint } from "./login.js";
import type { TunnelClient } from "./tunnels/tunnel-client.js";
import type { ExecOptions, RemoteCommand, TunnelOptions } from "./tunnels/types.js";

export interface Muster extends JobClient {
  readonly files: Client<typeof FileService>;
  readonly schedules: Client<typeof ScheduleService>;
  readonly terraform: Client<typeof TerraformService>;
  readonly repos: Client<typeof RepoService>;
  readonly policies: Client<typeof PolicyService>;
  readonly triggers: Client<typeof TriggerService>;
  readonly secrets: Client<typeof SecretService>;
  readonly variableSets: Client<typeof VariableSetService>;
  readonly identity: Client<typeof IdentityService>;
  readonly fleet: Client<typeof FleetService>;
  readonly activity: Client<typeof ActivityService>;
  readonly pools: Client<typeof PoolService>;
  readonly machines: Client<typeof MachineService>;
  readonly tokens: Client<typeof TokenService>;
  readonly people: Client<typeof PeopleService>;
  readonly federation: Client<typeof FederationService>;
  readonly audit: Client<typeof AuditService>;
  readonly webhooks: Client<typeof WebhookService>;
  readonly backups: Client<typeof BackupService>;
  readonly tunnels: Client<typeof TunnelService>;
  /** Connects to a port that a running job declared. Like a socket, the stream can be half-closed. */
  forward(id: string, port: number, options?: TunnelOptions): Promise<Duplex>;
  /** Starts a command in a running job's folder, environment and isolation. */
  exec(id: string, argv: string[], options?: ExecOptions): Promise<RemoteCommand>;
  /** Gives an interactive job its stdin. The job itself, and not `exited`, tells how its command ended. */
  attach(id: string, options?: ExecOptions): Promise<RemoteCommand>;
}

/** Makes a client. Whatever is left out comes from MUSTER_URL and MUSTER_TOKEN, then from the saved login. */
export function connect(options: ConnectOptions = {}): Muster {
  const endpoint = findEndpoint(options);
  const { transport, ...jobClient } = connectForJobs({ ...options, ...endpoint });
  const tunnels = createClient(TunnelService, transport);
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  let loaded: Promise<TunnelClient> | undefined;
  // The tunnel code is loaded on demand, since most commands open no tunnel.
  const loadTunnelClient = () =>
    (loaded ??= import("./tunnels/tunnel-client.js").then(
      ({ TunnelClient }) => new TunnelClient(endpoint, tunnels, closing.signal),
    ));
  return {
    ...jobClient,
    files: createClient(FileService, transport),
    schedules: createClient(ScheduleService, transport),
    terraform: createClient(TerraformService, transport),
    repos: createClient(RepoService, transport),
    policies: createClient(PolicyService, transport),
    secrets: createClient(SecretService, transport),
    variableSets: createClient(VariableSetService, transport),
    identity: createClient(IdentityService, transport),
    fleet: createClient(FleetService, transport),
    activity: createClient(ActivityService, transport),
    pools: createClient(PoolService, transport),
    machines: createClient(MachineService, transport),
    tokens: createClient(TokenService, transport),
    triggers: createClient(TriggerService, transport),
    people: createClient(PeopleService, transport),
    federation: createClient(FederationService, transport),
    audit: createClient(AuditService, transport),
    webhooks: createClient(WebhookService, transport),
    backups: createClient(BackupService, transport),
    tunnels,
    forward: async (id, port, options) => (await loadTunnelClient()).forward(id, port, options),
    exec: async (id, argv, options) => (await loadTunnelClient()).exec(id, argv, options),
    attach: async (id, options) => (await loadTunnelClient()).attach(id, options),
    close() {
      closing.abort(new ConnectError("the client was closed", Code.Canceled));
      jobClient.close();
    },
  };
}
