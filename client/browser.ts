// The client for the dashboard. Nothing that this file imports may need Node.

import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { ActivityService } from "../proto/gen/muster/v1/activity_service_pb.js";
import { AuditService } from "../proto/gen/muster/v1/audit_service_pb.js";
import { FederationService } from "../proto/gen/muster/v1/federation_service_pb.js";
import { FileService } from "../proto/gen/muster/v1/file_service_pb.js";
import { FleetService } from "../proto/gen/muster/v1/fleet_service_pb.js";
import { JobService } from "../proto/gen/muster/v1/job_service_pb.js";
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
import { VariableSetService } from "../proto/gen/muster/v1/variable_set_service_pb.js";
import { WebhookService } from "../proto/gen/muster/v1/webhook_service_pb.js";
import { explainOutages } from "./browser-errors.js";
import type { RetryOptions } from "./connection/retry.js";
import { type LogOptions, readLogs } from "./follow.js";

export type BrowserClient = ReturnType<typeof connectBrowser>;

/**
 * Makes a client that is known by the session's cookie together with the browser's session key. `baseUrl` ends with a
 * slash, as `document.baseURI` does.
 */
export function connectBrowser(baseUrl: string, getSessionKey: () => string) {
  // A page of another origin cannot send these headers, so the server takes the cookie only along with them.
  const sessionHeaders = () => ({ "Muster-Csrf": "1", "Muster-Session-Key": getSessionKey() });
  let expectedTokenId: string | undefined;
  const transport = createConnectTransport({
    baseUrl,
    useBinaryFormat: true,
    interceptors: [
      explainOutages,
      (next) => (request) => {
        for (const [name, value] of Object.entries(sessionHeaders())) request.header.set(name, value);
        if (expectedTokenId && request.method !== TokenService.method.whoAmI)
          request.header.set("Muster-Token-Id", expectedTokenId);
        return next(request);
      },
    ],
  });
  const jobs = createClient(JobService, transport);
  const sessionUrl = new URL("session", baseUrl);

  return {
    jobs,
    activity: createClient(ActivityService, transport),
    audit: createClient(AuditService, transport),
    federation: createClient(FederationService, transport),
    files: createClient(FileService, transport),
    fleet: createClient(FleetService, transport),
    machines: createClient(MachineService, transport),
    people: createClient(PeopleService, transport),
    policies: createClient(PolicyService, transport),
    pools: createClient(PoolService, transport),
    repos: createClient(RepoService, transport),
    schedules: createClient(ScheduleService, transport),
    secrets: createClient(SecretService, transport),
    terraform: createClient(TerraformService, transport),
    tokens: createClient(TokenService, transport),
    variableSets: createClient(VariableSetService, transport),
    triggers: createClient(TriggerService, transport),
    webhooks: createClient(WebhookService, transport),
    /** Reads a job's output, and resumes from the same byte after any outage. `onRetry` is called for each. */
    logs: (id: string, { onRetry, ...options }: LogOptions & Pick<RetryOptions, "onRetry"> = {}) =>
      readLogs({ jobs, url: baseUrl, retryForMs: Number.POSITIVE_INFINITY, onRetry }, id, options),
    /** Where a form posts the session key, as its field `key`, to get the file. */
    downloadUrl: (id: string, what: "log" | "artifacts", attempt: number) =>
      new URL(`download/jobs/${encodeURIComponent(id)}/${what}?attempt=${attempt}`, baseUrl).href,
    /**
     * Makes the server refuse every later call except WhoAmI if another tab has meanwhile signed in with another token.
     */
    expectToken(id: string) {
      expectedTokenId = id;
    },
    /** Returns the identity provider's page, and the secret to sign in with once that has sent the browser back. */
    async startSingleSignOn(): Promise<{ url: string; flow: string }> {
      const request = { method: "POST", headers: sessionHeaders() };
      return (await changeSession(new URL("session/sso", baseUrl), request)).json();
    },
    signIn: async (proof: { token: string } | { code: string } | { flow: string; query: string }) => {
      await changeSession(sessionUrl, {
        method: "POST",
        headers: { ...sessionHeaders(), "Content-Type": "application/json" },
        body: JSON.stringify(proof),
      });
    },
    signOut: () => changeSession(sessionUrl, { method: "DELETE", headers: sessionHeaders() }),
  };
}

async function changeSession(url: URL, request: RequestInit): Promise<Response> {
  const response = await fetch(url, request).catch((cause) => {
    throw new Error("cannot reach Muster; check that it is up, and try again", { cause });
  });
  if (response.ok) return response;
  const { message } = await response.json().catch(() => ({}));
  throw new Error(typeof message === "string" ? message : `the server answered ${response.status}; try again`);
}
