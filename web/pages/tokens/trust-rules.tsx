import { durationMs } from "@bufbuild/protobuf/wkt";
import { Plus, ShieldCheck } from "lucide-preact";
import { toRecord } from "../../../model/readers/values.js";
import { listScopeRights } from "../../../model/rights.js";
import { toRoleName } from "../../../model/roles.js";
import { printable } from "../../../model/text.js";
import { formatDuration } from "../../../model/units.js";
import type { TrustRule } from "../../../proto/gen/muster/v1/federation_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge, listPairs, Tags } from "../../components/badge.js";
import { openMessage } from "../../components/dialog.js";
import { Empty } from "../../components/empty.js";
import { Field } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { RightList } from "../../components/rights.js";
import { RowsField } from "../../components/rows-field.js";
import { NameCell, Table } from "../../components/table.js";
import { client } from "../../data/client.js";
import { blameField } from "../../data/field-error.js";
import { readDuration, readRows, readText, withFieldName } from "../../data/form-values.js";
import { useLive } from "../../data/live.js";
import { getCurrentUser } from "../../data/session.js";
import { ScheduleLinks } from "../schedules/hand-over.js";
import { readScope, ScopeFields } from "./scope-fields.js";

export function TrustRulesPage() {
  const live = useLive((call) => client.federation.listTrustRules({}, call), []);
  return (
    <Page
      title="Trust rules"
      about="A job of another system that matches a rule trades its OIDC token for a short-lived one of Muster's."
      actions={<CreateRule />}
    >
      <Card flush>
        <Loaded live={live}>
          {({ rules }) => (
            <Table
              rows={rules}
              getKey={({ id }) => id}
              empty={
                <Empty title="No trust rules yet" icon={ShieldCheck}>
                  Choose “New trust rule” to let GitHub Actions, GitLab or Kubernetes call with no stored token.
                </Empty>
              }
              columns={[
                {
                  title: "Rule",
                  kind: "main",
                  cell: ({ name, issuer }) => <NameCell name={name}>{printable(issuer)}</NameCell>,
                },
                { title: "Claims", kind: "text", cell: (rule) => <Tags tags={listClaims(rule)} /> },
                { title: "Gives", kind: "text", cell: renderGiven },
                { title: "Actions", kind: "actions", cell: (rule) => <RuleActions rule={rule} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function listClaims({ subject, audience, claims }: TrustRule): string[] {
  return [`sub=${subject}`, `aud=${audience}`, ...listPairs(claims)].map(printable);
}

function renderGiven({ scope, lifetime, stopped }: TrustRule) {
  if (stopped) return <Badge label="Stopped" tone="warn" />;
  if (!scope) return null;
  const toLimit = (names: string[]) => (names.length > 0 ? names : null);
  const { role, pools, workspaces } = scope;
  const rights = listScopeRights({ role: toRoleName(role), pools: toLimit(pools), workspaces: toLimit(workspaces) });
  return (
    <>
      <RightList rights={rights} />
      {lifetime && <small>for {formatDuration(durationMs(lifetime))}</small>}
    </>
  );
}

function CreateRule() {
  const body = (
    <>
      <div class="fields">
        <Field label="Name" name="name" required hint="Shown as the author of what its jobs do." />
        <Field label="Tokens last" name="lifetime" placeholder="1h" hint="At most 24h." />
      </div>
      <Field label="Issuer" name="issuer" required mono placeholder="https://token.actions.githubusercontent.com" />
      <Field
        label="Audience"
        name="audience"
        required
        mono
        initial={getCurrentUser()?.publicUrl}
        hint="In GitHub Actions, muster asks for a token whose audience is the server's URL."
      />
      <Field
        label="Subject"
        name="subject"
        required
        mono
        placeholder="repo:acme/infra:ref:refs/heads/main"
        hint="A * stands for any text."
      />
      <RowsField legend="Other claims" name="claims" noun="claim" cells={[{ label: "Name" }, { label: "Value" }]} />
      <ScopeFields />
      <details>
        <summary>For an issuer that the server cannot reach</summary>
        <KeysField />
      </details>
    </>
  );
  async function run(form: FormData) {
    const claims = readRows(form, "claims").map(([name, value = ""]): [string, string] => [name, value.trim()]);
    const rule = {
      name: readText(form, "name"),
      issuer: readText(form, "issuer"),
      audience: readText(form, "audience"),
      subject: readText(form, "subject"),
      claims: withFieldName("claims", () => toRecord(claims)),
      jwks: readText(form, "jwks"),
      scope: readScope(form),
      lifetime: readDuration(form, "lifetime"),
    };
    const call = client.federation.createTrustRule({ rule, checkIssuer: true });
    const { issuerProblem } = await blameField(call, { already_exists: "name" });
    if (issuerProblem)
      openMessage(
        `${rule.name} is saved, but its issuer gave no keys`,
        <Notice tone="warn">{printable(issuerProblem)}</Notice>,
      );
  }
  return (
    <Action
      label="New trust rule"
      icon={Plus}
      primary
      confirmation={{ title: "New trust rule", body, verb: "Create the rule", run }}
    />
  );
}

function KeysField({ initial }: { initial?: string }) {
  return (
    <Field
      label="Public keys"
      name="jwks"
      rows={4}
      mono
      initial={initial}
      placeholder='{"keys": […]}'
      hint="A JSON Web Key Set, in place of the one that the issuer publishes."
    />
  );
}

function RuleActions({ rule: { name, jwks, stopped } }: { rule: TrustRule }) {
  return (
    <div class="row end">
      {stopped && (
        <Action
          label="Resume"
          subject={name}
          confirmation={{
            title: `Resume trust rule ${name}?`,
            body: <p>Someone who set it up has been disabled. Make sure that they cannot get its issuer's tokens.</p>,
            verb: "Resume the rule",
            run: () => client.federation.updateTrustRule({ name, resume: true }),
          }}
        />
      )}
      {jwks && (
        <Action
          label="Replace keys"
          subject={name}
          confirmation={{
            title: `Replace the keys of ${name}`,
            body: <KeysField initial={jwks} />,
            verb: "Save the keys",
            run: (form) => blameField(client.federation.updateTrustRule({ name, jwks: readText(form, "jwks") })),
          }}
        />
      )}
      <Action
        label="Delete"
        subject={name}
        confirmation={{
          title: `Delete trust rule ${name}?`,
          body: <p>The tokens that it has given stop working at once, as do the schedules that they created.</p>,
          verb: "Delete the rule",
          isDangerous: true,
          run: () => deleteRule(name),
        }}
      />
    </div>
  );
}

async function deleteRule(name: string): Promise<void> {
  const { schedules } = await client.federation.deleteTrustRule({ name });
  if (schedules.length === 0) return;
  openMessage(
    `${name} is deleted`,
    <Notice tone="warn">
      These schedules have stopped until they are handed over: <ScheduleLinks names={schedules} />
    </Notice>,
  );
}
