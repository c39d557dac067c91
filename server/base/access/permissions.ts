import type { DescMethod, DescService } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import type { RoleName } from "../../../model/roles.js";
import { ServerReflection } from "../../../proto/gen/grpc/reflection/v1/reflection_pb.js";
import { ActivityService } from "../../../proto/gen/muster/v1/activity_service_pb.js";
import { AgentService } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { AuditService } from "../../../proto/gen/muster/v1/audit_service_pb.js";
import { BackupService } from "../../../proto/gen/muster/v1/backup_service_pb.js";
import { FileService } from "../../../proto/gen/muster/v1/file_service_pb.js";
import { FleetService } from "../../../proto/gen/muster/v1/fleet_service_pb.js";
import { IdentityService } from "../../../proto/gen/muster/v1/identity_service_pb.js";
import { JobService } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { MachineService } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { PoolService } from "../../../proto/gen/muster/v1/pool_service_pb.js";
import { ScheduleService } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { SecretService } from "../../../proto/gen/muster/v1/secret_service_pb.js";
import { TerraformService } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { TokenService } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { TunnelService } from "../../../proto/gen/muster/v1/tunnel_service_pb.js";
import { WebhookService } from "../../../proto/gen/muster/v1/webhook_service_pb.js";
import { type Caller, hasRole, ownsServer } from "./callers.js";

/** A role also admits the roles above it. `owner` is an admin of every pool. */
type Principal = RoleName | "owner" | "pool" | "agent" | "job" | "anyone";

/** What a method does, in the words of a refusal, and then who may call it. */
type Rule = [action: string, ...allowed: Principal[]];

/** Who may call each RPC. The RPC itself then checks the caller's access to the pool, job or attempt. */
const PERMISSIONS = new Map([
  ...allow(JobService, {
    submitJobs: ["submitting jobs", "planner"],
    previewJobs: ["previewing jobs", "planner"],
    getJob: ["showing a job", "viewer"],
    listJobs: ["listing jobs", "viewer"],
    findJobIds: ["finding a job", "viewer"],
    getBatchGrid: ["showing a batch", "viewer"],
    getJobGraph: ["showing a job's dependencies", "viewer"],
    cancelJobs: ["canceling jobs", "planner"],
    releaseJobs: ["releasing jobs", "operator"],
    deleteJobs: ["deleting jobs", "admin"],
    retryJob: ["retrying a job", "planner"],
    approveJob: ["approving a job", "operator"],
    rejectJob: ["rejecting a job", "operator"],
    watchJob: ["watching a job", "viewer"],
    watchBatch: ["watching a batch", "viewer"],
    readLogs: ["reading logs", "viewer"],
  }),
  ...allow(FileService, {
    startUpload: ["uploading files", "planner", "job"],
    writeChunk: ["uploading files", "planner", "job"],
    finishUpload: ["uploading files", "planner", "job"],
    listArtifacts: ["listing artifacts", "viewer", "job"],
    readArtifacts: ["reading artifacts", "viewer", "job"],
    readInput: ["reading an input", "job"],
  }),
  ...allow(TunnelService, { createTunnel: ["entering a job", "operator"] }),
  ...allow(ScheduleService, {
    createSchedule: ["creating a schedule", "operator"],
    listSchedules: ["listing schedules", "viewer"],
    getSchedule: ["showing a schedule", "viewer"],
    updateSchedule: ["changing a schedule", "operator"],
    runSchedule: ["running a schedule", "operator"],
    pauseSchedule: ["pausing a schedule", "operator"],
    resumeSchedule: ["resuming a schedule", "operator"],
    deleteSchedule: ["deleting a schedule", "operator"],
  }),
  ...allow(TerraformService, {
    createWorkspace: ["creating a workspace", "operator"],
    updateWorkspace: ["updating a workspace", "operator"],
    getWorkspace: ["showing a workspace", "viewer"],
    listWorkspaces: ["listing workspaces", "viewer"],
    deleteWorkspace: ["deleting a workspace", "admin"],
    listDeletedWorkspaces: ["listing deleted workspaces", "viewer"],
    undeleteWorkspace: ["undeleting a workspace", "admin"],
    unlockWorkspace: ["unlocking a workspace", "operator"],
    getPlan: ["showing a plan", "viewer"],
    listPlans: ["listing plans", "viewer"],
    discardPlan: ["discarding a plan", "planner"],
    readPlan: ["reading a plan", "planner", "job"],
    listStates: ["listing states", "viewer"],
    readState: ["reading a state", "operator", "job"],
    writePart: ["uploading a state or a plan", "operator", "job", "agent"],
    savePlan: ["saving a plan", "job"],
    saveState: ["saving a state", "operator", "job"],
    recoverState: ["recovering a state", "agent"],
  }),
  ...allow(SecretService, {
    setSecret: ["setting a secret", "admin"],
    listSecrets: ["listing secrets", "viewer"],
    deleteSecret: ["deleting a secret", "admin"],
  }),
  ...allow(IdentityService, { issueIdentity: ["getting an identity token", "job"] }),
  ...allow(FleetService, {
    listAgents: ["listing agents", "viewer"],
    getAgent: ["showing an agent", "viewer"],
    removeAgent: ["removing an agent", "admin"],
    pauseAgent: ["pausing an agent", "operator"],
    resumeAgent: ["resuming an agent", "operator"],
    drainAgent: ["draining an agent", "operator"],
  }),
  ...allow(ActivityService, {
    getActivity: ["showing activity", "viewer"],
    listConcerns: ["listing concerns", "viewer"],
    getTimeline: ["showing the timeline", "viewer"],
  }),
  ...allow(PoolService, {
    createPool: ["creating a pool", "admin"],
    listPools: ["listing pools", "viewer"],
    getPool: ["showing a pool", "viewer"],
    updatePool: ["updating a pool", "admin"],
    deletePool: ["deleting a pool", "admin"],
  }),
  ...allow(MachineService, {
    listMachines: ["listing machines", "viewer"],
    rebootMachine: ["rebooting a machine", "admin"],
    replaceMachine: ["replacing a machine", "admin"],
  }),
  ...allow(TokenService, {
    createToken: ["creating a token", "admin"],
    listTokens: ["listing tokens", "viewer"],
    revokeToken: ["revoking a token", "viewer"],
    createSignInLink: ["making a sign-in link", "viewer"],
    approveLogin: ["approving a login", "viewer"],
    whoAmI: ["identifying the caller", "viewer", "job"],
  }),
  ...allow(AuditService, { listAuditEntries: ["reading the audit trail", "admin"] }),
  ...allow(WebhookService, {
    createWebhook: ["creating a webhook", "admin"],
    listWebhooks: ["listing webhooks", "admin"],
    deleteWebhook: ["deleting a webhook", "admin"],
  }),
  ...allow(BackupService, { backup: ["making a backup", "owner"], restore: ["restoring a backup", "owner"] }),
  ...allow(AgentService, {
    register: ["registering an agent", "pool"],
    heartbeat: ["sending a heartbeat", "agent"],
    watch: ["watching for orders", "agent"],
    startJobs: ["starting jobs", "agent"],
    appendLogs: ["appending logs", "agent"],
    finishJobs: ["finishing jobs", "agent"],
  }),
  ...allow(ServerReflection, { serverReflectionInfo: ["describing the API", "anyone"] }),
]);

const DESCRIPTIONS: Record<Exclude<Principal, "anyone">, string> = {
  viewer: "a user token",
  planner: "a planner's token",
  operator: "an operator's token",
  admin: "an admin's token",
  owner: "an admin's token for every pool",
  pool: "a pool token (muster token create --agent-pool POOL)",
  agent: "an agent's secret",
  job: "a job token",
};

const CALLER_DESCRIPTIONS = { pool: "a pool token", agent: "an agent's secret", job: "a job token" };

export function isPublic(method: DescMethod): boolean {
  return PERMISSIONS.get(method)?.includes("anyone", 1) ?? false;
}

export function authorize(caller: Caller, method: DescMethod): void {
  const [action, ...allowed]: Rule = PERMISSIONS.get(method) ?? ["that"];
  if (allowed.some((principal) => admits(principal, caller))) return;
  // A user is told only which role is needed, and not that a job's or an agent's token would do too.
  const roles =
    caller.kind === "user" ? allowed.filter((principal) => !["pool", "agent", "job"].includes(principal)) : [];
  const needed = (roles.length > 0 ? roles : allowed).flatMap((principal) =>
    principal === "anyone" ? [] : DESCRIPTIONS[principal],
  );
  const given = caller.kind === "user" ? `has the role ${caller.token.role}` : `is ${CALLER_DESCRIPTIONS[caller.kind]}`;
  throw refusal("forbidden", `${action} needs ${needed.join(" or ")}, and this one ${given}`);
}

function admits(principal: Principal, caller: Caller): boolean {
  if (principal === "anyone") return true;
  if (principal === "pool" || principal === "agent" || principal === "job") return caller.kind === principal;
  return caller.kind === "user" && (principal === "owner" ? ownsServer(caller) : hasRole(caller, principal));
}

/** The compiler rejects a service with a method left out. */
function allow<Service extends DescService>(service: Service, rules: Record<keyof Service["method"], Rule>) {
  return service.methods.map((method): [DescMethod, Rule | undefined] => [method, rules[method.localName]]);
}
