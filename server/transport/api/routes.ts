import type {
  DescMessage,
  DescMethod,
  DescMethodUnary,
  DescService,
  Message,
  MessageInitShape,
} from "@bufbuild/protobuf";
import type { ConnectRouter } from "@connectrpc/connect";
import { LIMITS } from "../../../model/limits.js";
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
import { isPublic } from "../../base/access/permissions.js";
import type { Context } from "../../core/state/context.js";
import { createActivityService } from "./activity.js";
import { createAgentService, createFrequentAgentCalls } from "./agents.js";
import { createAuditService } from "./audit.js";
import { AUTH_RESULT, type Call } from "./authenticator.js";
import { createBackupService } from "./backups.js";
import type { ServerContext } from "./context.js";
import { createFederationService } from "./federation.js";
import { createFileService } from "./files.js";
import { createFleetService } from "./fleet.js";
import { createIdentityService } from "./identity.js";
import { createCancelJobs, createJobService, createSubmitJobs } from "./jobs.js";
import { createMachineService } from "./machines.js";
import { createPeopleService } from "./people.js";
import { createPolicyService } from "./policies.js";
import { createPoolService } from "./pools.js";
import { createReflectionService } from "./reflection.js";
import { createRepoService } from "./repos.js";
import { createScheduleService } from "./schedules.js";
import { createSecretService } from "./secrets.js";
import { createTerraformService } from "./terraform.js";
import { createTokenService } from "./tokens.js";
import { createTriggerService } from "./triggers.js";
import { createTunnelService } from "./tunnels.js";
import { createVariableSetService } from "./variable-sets.js";
import { createWebhookService } from "./webhooks.js";
import { BodyBudget } from "./wire/body-budget.js";
import { withPacedCoding } from "./wire/handler.js";

export const SERVICES: DescService[] = [
  JobService,
  FileService,
  TunnelService,
  ScheduleService,
  TerraformService,
  RepoService,
  PolicyService,
  VariableSetService,
  TriggerService,
  SecretService,
  IdentityService,
  FleetService,
  ActivityService,
  PoolService,
  MachineService,
  TokenService,
  PeopleService,
  FederationService,
  AuditService,
  WebhookService,
  BackupService,
  AgentService,
  ServerReflection,
];

/** A method that `http/direct-calls.ts` may answer. */
export interface DirectMethod {
  method: DescMethodUnary;
  handle(request: Message, call: Call): Promise<MessageInitShape<DescMessage>>;
}

export function listDirectMethods(context: Context): DirectMethod[] {
  const { heartbeat, startJobs, appendLogs, finishJobs } = createFrequentAgentCalls(context);
  return [
    { method: AgentService.method.heartbeat, handle: heartbeat },
    { method: AgentService.method.startJobs, handle: startJobs },
    { method: AgentService.method.appendLogs, handle: appendLogs },
    { method: AgentService.method.finishJobs, handle: finishJobs },
    { method: JobService.method.submitJobs, handle: createSubmitJobs(context) },
    { method: JobService.method.cancelJobs, handle: createCancelJobs(context) },
  ];
}

export type BudgetChooser = (method: DescMethod) => BodyBudget;

/**
 * Each group of methods has its own budget, so that users' uploads never hold up agents, nor agents' logs their
 * heartbeats.
 */
export function createBudgetChooser(): BudgetChooser {
  const budgets = { heartbeats: new BodyBudget(), agents: new BodyBudget(), others: new BodyBudget() };
  return (method) => {
    if (method === AgentService.method.heartbeat) return budgets.heartbeats;
    return method.parent === AgentService ? budgets.agents : budgets.others;
  };
}

export function addServices(router: ConnectRouter, context: ServerContext, chooseBudget: BudgetChooser): void {
  router
    .service(JobService, createJobService(context))
    .service(FileService, createFileService(context))
    .service(TunnelService, createTunnelService(context))
    .service(ScheduleService, createScheduleService(context))
    .service(TerraformService, createTerraformService(context))
    .service(RepoService, createRepoService(context))
    .service(PolicyService, createPolicyService(context))
    .service(VariableSetService, createVariableSetService(context))
    .service(TriggerService, createTriggerService(context))
    .service(SecretService, createSecretService(context))
    .service(IdentityService, createIdentityService(context))
    .service(FleetService, createFleetService(context))
    .service(ActivityService, createActivityService(context))
    .service(PoolService, createPoolService(context))
    .service(MachineService, createMachineService(context))
    .service(TokenService, createTokenService(context))
    .service(PeopleService, createPeopleService(context))
    .service(FederationService, createFederationService(context))
    .service(AuditService, createAuditService(context))
    .service(WebhookService, createWebhookService(context))
    .service(BackupService, createBackupService(context))
    .service(AgentService, createAgentService(context))
    .service(ServerReflection, createReflectionService(SERVICES));
  for (const [index, handler] of router.handlers.entries()) {
    const budget = chooseBudget(handler.method);
    router.handlers[index] = withPacedCoding(
      handler,
      getMaxRequestBytes(handler.method),
      ({ contextValues, signal }) => {
        const auth = contextValues?.get(AUTH_RESULT);
        // A call that failed authentication has no account, and its body fails at once.
        const account = !auth || auth instanceof Error ? "" : auth.account;
        return budget.lease(account, signal);
      },
    );
  }
}

export function getMaxRequestBytes(method: DescMethod): number {
  if (method === FederationService.method.exchangeToken) return LIMITS.exchangeRequestBytes;
  return isPublic(method) ? LIMITS.publicRequestBytes : LIMITS.requestBytes;
}
