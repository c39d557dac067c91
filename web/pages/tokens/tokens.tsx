import { timestampMs } from "@bufbuild/protobuf/wkt";
import { KeyRound, Plus } from "lucide-preact";
import { toRoleName } from "../../../model/roles.js";
import type { Token } from "../../../proto/gen/muster/v1/token_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge } from "../../components/badge.js";
import { Copyable } from "../../components/copyable.js";
import { openMessage } from "../../components/dialog.js";
import { Empty } from "../../components/empty.js";
import { Choice } from "../../components/filters.js";
import { Checkbox, Field } from "../../components/form.js";
import { keepAnAdmin } from "../../components/last-admin.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { blameField } from "../../data/field-error.js";
import { readDuration, readText } from "../../data/form-values.js";
import { useLive } from "../../data/live.js";
import { hasRoleAnywhere, hasRoleInPool } from "../../data/rights.js";
import { getCurrentUser } from "../../data/session.js";
import { readScope, ScopeFields } from "./scope-fields.js";

export function TokensPage() {
  const showsEnded = useAddress().query.show === "ended";
  const live = useLive((call) => client.tokens.listTokens({}, call), []);
  return (
    <Page
      title="Tokens"
      about={describePage()}
      actions={(hasRoleAnywhere("admin") || getCurrentUser()?.membership) && <CreateToken />}
    >
      <div class="row">
        <Choice
          label="Filter by status"
          name="show"
          options={[
            ["", "Active"],
            ["ended", "Revoked or expired"],
          ]}
        />
      </div>
      <Card flush>
        <Loaded live={live}>
          {({ tokens }) => (
            <Table
              rows={tokens.filter((token) => Boolean(describeEnd(token)) === showsEnded)}
              getKey={({ id }) => id}
              empty={
                <Empty title={showsEnded ? "No token is revoked or has expired" : "No active tokens"} icon={KeyRound} />
              }
              columns={[
                {
                  title: "Token",
                  kind: "main",
                  cell: (token) => <NameCell name={token.name}>{describeIdentity(token)}</NameCell>,
                },
                {
                  title: "Role",
                  cell: ({ scope }) => (scope.case === "user" ? toRoleName(scope.value.role) : "agent"),
                },
                {
                  title: "Pools",
                  cell: ({ scope }) =>
                    scope.case === "user" ? scope.value.pools.join(", ") || "All" : scope.value?.pool,
                },
                tokens.some((token) => listWorkspaces(token).length > 0) && {
                  title: "Workspaces",
                  cell: (token) => listWorkspaces(token).join(", ") || <span class="muted">–</span>,
                },
                { title: "Created", cell: ({ createdAt }) => <Time at={createdAt} /> },
                {
                  title: "Expires",
                  cell: ({ expiresAt }) => (expiresAt ? <Time at={expiresAt} /> : <span class="muted">Never</span>),
                },
                showsEnded
                  ? { title: "Status", cell: (token) => <Badge label={describeEnd(token) ?? ""} tone="quiet" /> }
                  : { title: "Actions", kind: "actions", cell: (token) => <Revoke token={token} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function describePage(): string {
  if (hasRoleAnywhere("admin")) return "Programs and agents are known by their tokens.";
  if (getCurrentUser()?.membership) return "Your tokens and logins, which never have more rights than you do.";
  return "The programs that you have let log in, such as Terraform.";
}

function listWorkspaces({ scope }: Token): string[] {
  return scope.case === "user" ? scope.value.workspaces : [];
}

function describeIdentity({ id, parentId, person }: Token): string {
  const owner = parentId ? `a login of ${person || parentId}` : person && `a token of ${person}`;
  const parts = [id === getCurrentUser()?.tokenId && "Yours", id, owner];
  return parts.filter(Boolean).join(" · ");
}

function describeEnd({ revokedAt, expiresAt }: Token): string | undefined {
  if (revokedAt) return "Revoked";
  return expiresAt && timestampMs(expiresAt) <= Date.now() ? "Expired" : undefined;
}

function Revoke({ token: { id, name, scope, schedules } }: { token: Token }) {
  const body =
    scope.case === "agentPool" ? (
      <>
        <p>Its agents finish their jobs and exit.</p>
        <Checkbox name="evict">Cut them off now, and declare their jobs lost</Checkbox>
      </>
    ) : (
      <>
        <p>It stops working at once, as do the logins that it has allowed.</p>
        {schedules.length > 0 && <Notice tone="warn">These schedules stop with it: {schedules.join(", ")}.</Notice>}
        {id === getCurrentUser()?.tokenId && <Notice tone="warn">You are signed in with this token.</Notice>}
      </>
    );
  const run = (form: FormData) =>
    keepAnAdmin("token", (force) => client.tokens.revokeToken({ id, evict: form.has("evict"), force }));
  return (
    <Action
      label="Revoke"
      subject={name}
      confirmation={{ title: `Revoke ${name} (${id})?`, body, verb: "Revoke the token", isDangerous: true, run }}
    />
  );
}

function CreateToken() {
  async function run(form: FormData) {
    const { secret } = await blameField(
      client.tokens.createToken({
        name: readText(form, "name"),
        scope: { case: "user", value: readScope(form) },
        expiresIn: readDuration(form, "expiry"),
      }),
    );
    openMessage(
      "Copy the token now",
      <>
        <Copyable what="token" text={secret} />
        <p class="muted">It is shown only this once.</p>
      </>,
    );
  }
  return (
    <Action
      label="New token"
      icon={Plus}
      primary
      confirmation={{ title: "New token", body: <TokenFields />, verb: "Create the token", run }}
    />
  );
}

function TokenFields() {
  const isPerson = Boolean(getCurrentUser()?.membership);
  const agentHint = hasRoleInPool("admin")
    ? "For an agent's token, use “Add an agent” on the page of agents."
    : undefined;
  return (
    <>
      {isPerson && <p>It acts in your name, and loses whatever rights you lose.</p>}
      <div class="fields">
        <Field
          label="Name"
          name="name"
          required
          hint={isPerson ? "What it is for." : "Shown as the author of what it does."}
        />
        <Field
          label="Expires in"
          name="expiry"
          placeholder={isPerson ? "Never" : "When yours does"}
          hint="Such as 12h or 90d."
        />
      </div>
      <ScopeFields roleHint={agentHint} />
    </>
  );
}
