import type { DescMethod, DescService } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { includesRole } from "../../../model/rights.js";
import type { RoleName } from "../../../model/roles.js";
import { ServerReflection } from "../../../proto/gen/grpc/reflection/v1/reflection_pb.js";
import { ActivityService } from "../../../proto/gen/muster/v1/activity_service_pb.js";
import { AgentService } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import { AuditService } from "../../../proto/gen/muster/v1/audit_service_pb.js";
import { BackupService } from "../../../proto/gen/muster/v1/backup_service_pb.js";
import { FederationService } from "../../../proto/gen/muster/v1/federation_service_pb.js";
import { FileService } from "../../../proto/gen/muster/v1/file_service_pb.js";
import { FleetService } from "../../../proto/gen/muster/v1/fleet_service_pb.js";
import { IdentityService } from "../../../proto/gen/muster/v1/identity_service_pb.js";
import { JobService } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { MachineService } from "../../../proto/gen/muster/v1/machine_service_pb.js";
import { PeopleService } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { PolicyService } from "../../../proto/gen/muster/v1/policy_service_pb.js";
import { PoolService } from "../../../proto/gen/muster/v1/pool_service_pb.js";
import { RepoService } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import { ScheduleService } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { SecretService } from "../../../proto/gen/muster/v1/secret_service_pb.js";
import { TerraformService } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { TokenService } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { TriggerService } from "../../../proto/gen/muster/v1/trigger_service_pb.js";
import { TunnelService } from "../../../proto/gen/muster/v1/tunnel_service_pb.js";
import { VariableSetService } from "../../../proto/gen/muster/v1/variable_set_service_pb.js";
import { WebhookService } from "../../../proto/gen/muster/v1/webhook_service_pb.js";
import { type Caller, isPersonPresent, type User } from "./callers.js";
import { describeHolder, describeRights, listWholePools, ownsServer } from "./rights.js";

/**
 * A role also admits the roles above it, and is needed in each place that the call touches. A right on workspaces is
 * not enough for a role "of a pool". `owner` is an admin of every pool, `person` is someone's own session or login,
 * and `user` needs no rights at all.
 */
type UserPrincipal = RoleName | `${"operator" | "admin"} of a pool` | "owner" | "person" | "user";
type Principal = UserPrincipal | "pool" | "agent" | "job" | "anyone";

/** What a method does, in the words of a refusal, and then who may call it. */
type Rule = [action: string, ...allowed: Principal[]];

/** Who may call each RPC. Every other route names the RPC whose row it goes by. */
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
    releaseJobs: ["releasing jobs", "operator of a pool"],
    deleteJobs: ["deleting jobs", "admin of a pool"],
    retryJob: ["retrying a job", "planner"],
    approveJob: ["approving a job", "operator of a pool"],
    rejectJob: ["rejecting a job", "operator of a pool"],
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
  ...allow(TunnelService, { createTunnel: ["entering a job", "operator of a pool"] }),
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
    createWorkspace: ["creating a workspace", "operator of a pool"],
    updateWorkspace: ["updating a workspace", "operator"],
    getWorkspace: ["showing a workspace", "viewer"],
    listWorkspaces: ["listing workspaces", "viewer"],
    deleteWorkspace: ["deleting a workspace", "admin"],
    listDeletedWorkspaces: ["listing deleted workspaces", "viewer"],
    undeleteWorkspace: ["undeleting a workspace", "admin of a pool"],
    lockWorkspace: ["locking a workspace", "operator"],
    unlockWorkspace: ["unlocking a workspace", "operator"],
    getPlan: ["showing a plan", "viewer"],
    listPlans: ["listing plans", "viewer"],
    planBranch: ["planning from a repository", "operator"],
    discardPlan: ["discarding a plan", "planner"],
    readPlan: ["reading a plan", "planner", "job"],
    listStates: ["listing states", "viewer"],
    readState: ["reading a state", "operator", "job"],
    getOutputs: ["reading outputs", "viewer"],
    writePart: ["uploading a state or a plan", "operator", "job", "agent"],
    savePlan: ["saving a plan", "job"],
    saveState: ["saving a state", "operator", "job"],
    recoverState: ["recovering a state", "agent"],
  }),
  ...allow(RepoService, {
    createRepo: ["adding a repository", "admin of a pool"],
    listRepos: ["listing repositories", "viewer"],
    getRepo: ["showing a repository", "viewer"],
    updateRepo: ["changing a repository", "admin of a pool"],
    deleteRepo: ["deleting a repository", "admin of a pool"],
    syncRepo: ["syncing a repository", "operator of a pool"],
    allowPullRequest: ["allowing a pull request", "operator of a pool"],
  }),
  ...allow(PolicyService, {
    setPolicy: ["setting a policy", "admin of a pool"],
    listPolicies: ["listing policies", "viewer"],
    deletePolicy: ["deleting a policy", "admin of a pool"],
  }),
  ...allow(TriggerService, {
    setTrigger: ["setting a trigger", "operator of a pool"],
    listTriggers: ["listing triggers", "viewer"],
    deleteTrigger: ["deleting a trigger", "operator of a pool"],
  }),
  ...allow(SecretService, {
    setSecret: ["setting a secret", "admin of a pool"],
    listSecrets: ["listing secrets", "viewer"],
    deleteSecret: ["deleting a secret", "admin of a pool"],
  }),
  ...allow(VariableSetService, {
    createVariableSet: ["creating a variable set", "operator of a pool"],
    updateVariableSet: ["changing a variable set", "operator of a pool"],
    getVariableSet: ["showing a variable set", "viewer"],
    listVariableSets: ["listing variable sets", "viewer"],
    deleteVariableSet: ["deleting a variable set", "operator of a pool"],
  }),
  ...allow(IdentityService, { issueIdentity: ["getting an identity token", "job"] }),
  ...allow(FleetService, {
    listAgents: ["listing agents", "viewer"],
    getAgent: ["showing an agent", "viewer"],
    removeAgent: ["removing an agent", "admin of a pool"],
    pauseAgent: ["pausing an agent", "operator of a pool"],
    resumeAgent: ["resuming an agent", "operator of a pool"],
    drainAgent: ["draining an agent", "operator of a pool"],
  }),
  ...allow(ActivityService, {
    getActivity: ["showing activity", "viewer"],
    listConcerns: ["listing concerns", "viewer"],
    getTimeline: ["showing the timeline", "viewer"],
  }),
  ...allow(PoolService, {
    createPool: ["creating a pool", "admin of a pool"],
    listPools: ["listing pools", "viewer"],
    getPool: ["showing a pool", "viewer"],
    updatePool: ["updating a pool", "admin of a pool"],
    deletePool: ["deleting a pool", "admin of a pool"],
  }),
  ...allow(MachineService, {
    listMachines: ["listing machines", "viewer"],
    rebootMachine: ["rebooting a machine", "admin of a pool"],
    replaceMachine: ["replacing a machine", "admin of a pool"],
  }),
  ...allow(TokenService, {
    createToken: ["creating a token", "admin", "person"],
    listTokens: ["listing tokens", "user"],
    revokeToken: ["revoking a token", "user"],
    createSignInLink: ["making a sign-in link", "user"],
    approveLogin: ["approving a login", "user"],
    getLoginOptions: ["asking how to log in", "anyone"],
    startDeviceLogin: ["starting a login", "anyone"],
    getDeviceLogin: ["showing a login", "user"],
    answerDeviceLogin: ["answering a login", "user"],
    finishLogin: ["finishing a login", "anyone"],
    endLogin: ["logging out", "anyone"],
    whoAmI: ["identifying the caller", "user", "job"],
  }),
  ...allow(PeopleService, {
    listPeople: ["listing people", "owner"],
    disablePerson: ["disabling someone", "owner"],
    enablePerson: ["enabling someone", "owner"],
    handOverSchedule: ["handing over a schedule", "operator"],
    createTeam: ["creating a team", "owner"],
    updateTeam: ["changing a team", "owner"],
    listTeams: ["listing teams", "owner"],
    deleteTeam: ["deleting a team", "owner"],
    createGrant: ["granting a role", "owner"],
    listGrants: ["listing grants", "owner"],
    revokeGrant: ["revoking a grant", "owner"],
    getWorkspaceAccess: ["showing who can reach a workspace", "operator"],
  }),
  ...allow(FederationService, {
    createTrustRule: ["trusting an issuer", "owner"],
    updateTrustRule: ["changing a trust rule", "owner"],
    listTrustRules: ["listing trust rules", "owner"],
    deleteTrustRule: ["deleting a trust rule", "owner"],
    exchangeToken: ["exchanging an OIDC token", "anyone"],
  }),
  ...allow(AuditService, { listAuditEntries: ["reading the audit trail", "admin of a pool"] }),
  ...allow(WebhookService, {
    createWebhook: ["creating a webhook", "admin of a pool"],
    listWebhooks: ["listing webhooks", "admin of a pool"],
    deleteWebhook: ["deleting a webhook", "admin of a pool"],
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

interface UserRule {
  role: RoleName;
  needsWholePool?: boolean;
  /** How a refusal names it, to the holder of a plain token and to anyone else. */
  token: string;
  rights: string;
  admits(user: User): boolean;
}

const USER_RULES: Record<UserPrincipal, UserRule> = {
  viewer: anywhere("viewer", "a user token"),
  planner: anywhere("planner", "a planner's token"),
  operator: anywhere("operator", "an operator's token"),
  admin: anywhere("admin", "an admin's token"),
  "operator of a pool": inWholePool("operator", "an operator's token"),
  "admin of a pool": inWholePool("admin", "an admin's token"),
  owner: {
    role: "admin",
    token: "an admin's token for every pool",
    rights: "an admin of every pool",
    admits: ownsServer,
  },
  person: {
    role: "admin",
    token: "a person's login",
    rights: "a person's login",
    admits: isPersonPresent,
  },
  user: { role: "viewer", token: "a user token", rights: "a user token", admits: () => true },
};

const OTHER_CALLERS = { pool: "a pool token", agent: "an agent's secret", job: "a job token" };

export function isPublic(method: DescMethod): boolean {
  return PERMISSIONS.get(method)?.includes("anyone", 1) ?? false;
}

/**
 * Refuses a caller who may use the method nowhere. A user is returned with the method's permission, by which rights.ts
 * then judges each place that the call touches.
 */
export function authorize<Who extends Caller>(caller: Who, method: DescMethod): Who {
  const [action, ...allowed]: Rule = PERMISSIONS.get(method) ?? ["that"];
  if (allowed.includes("anyone")) return caller;
  if (caller.kind !== "user") {
    if (allowed.includes(caller.kind)) return caller;
    const needed = allowed.map(describePrincipal).join(" or ");
    throw refusal("forbidden", `${action} needs ${needed}, and this one is ${OTHER_CALLERS[caller.kind]}`);
  }
  const rules = allowed.filter(isUserPrincipal).map((principal) => USER_RULES[principal]);
  const rule = rules.find(({ admits }) => admits(caller));
  if (rule) return { ...caller, permission: { action, role: rule.role, needsWholePool: rule.needsWholePool ?? false } };
  throw refusal("forbidden", `${action} needs ${explainLack(caller, rules[0], allowed)}`);
}

/** A user is told only which role is needed, and not that a job's or an agent's token would do too. */
function explainLack(user: User, rule: UserRule | undefined, allowed: Principal[]): string {
  const { person, workspaces, role } = user.token;
  if (!rule) return `${allowed.map(describePrincipal).join(" or ")}, and this one has the role ${role}`;
  if (!person && !workspaces) return `${rule.token}, and this one has the role ${role}`;
  const held =
    user.rights.length > 0 ? `only ${describeRights(user)}` : 'no rights; for whom to ask, see "muster whoami"';
  return `${rule.rights}, and ${describeHolder(user)} has ${held}`;
}

function describePrincipal(principal: Principal): string {
  if (isUserPrincipal(principal)) return USER_RULES[principal].token;
  if (principal === "pool") return "a pool token (muster token create --agent-pool POOL)";
  return principal === "anyone" ? principal : OTHER_CALLERS[principal];
}

function isUserPrincipal(principal: Principal): principal is UserPrincipal {
  return principal in USER_RULES;
}

function anywhere(role: RoleName, token: string): UserRule {
  const admits = ({ rights }: User) => rights.some((right) => includesRole(right.role, role));
  return { role, token, rights: `the role ${role}`, admits };
}

function inWholePool(role: RoleName, token: string): UserRule {
  const admits = (user: User) => listWholePools(user, role)?.length !== 0;
  return { role, needsWholePool: true, token, rights: `the role ${role} in a whole pool`, admits };
}

/** The compiler rejects a service with a method left out. */
function allow<Service extends DescService>(service: Service, rules: Record<keyof Service["method"], Rule>) {
  return service.methods.map((method): [DescMethod, Rule | undefined] => [method, rules[method.localName]]);
}
