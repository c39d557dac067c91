import { LockKeyhole, Plus } from "lucide-preact";
import type { Secret } from "../../proto/gen/muster/v1/secret_service_pb.js";
import { Action } from "../components/action.js";
import { openMessage } from "../components/dialog.js";
import { Empty } from "../components/empty.js";
import { Field } from "../components/form.js";
import { Notice } from "../components/notice.js";
import { Card, Loaded, Page } from "../components/page.js";
import { PoolField } from "../components/pool-field.js";
import { NameCell, Table } from "../components/table.js";
import { Time } from "../components/time.js";
import { client } from "../data/client.js";
import { readText } from "../data/form-values.js";
import { useLive } from "../data/live.js";
import { hasRole, hasRoleInPool } from "../data/rights.js";
import { readSecretValue, SecretValueFields } from "./secret-value.js";

export function SecretsPage() {
  const live = useLive((call) => client.secrets.listSecrets({}, call), []);
  const mayChange = hasRoleInPool("admin");
  return (
    <Page
      title="Secrets"
      about="Only the jobs that name a secret get its value, and it is masked in their logs."
      actions={mayChange && <CreateSecret />}
    >
      <Card flush>
        <Loaded live={live}>
          {({ secrets }) => (
            <Table
              rows={secrets}
              getKey={({ pool, name }) => `${pool} ${name}`}
              empty={
                <Empty title="No secrets yet" icon={LockKeyhole}>
                  {mayChange ? "Choose “New secret”" : "Ask an admin for one"}, and name it in a job with{" "}
                  <code>--secret NAME</code>.
                </Empty>
              }
              columns={[
                {
                  title: "Secret",
                  kind: "main",
                  cell: ({ name, pool, fileOnly }) => (
                    <NameCell name={name}>{fileOnly ? `${pool} · only as a file` : pool}</NameCell>
                  ),
                },
                { title: "Set by", cell: ({ updatedBy }) => updatedBy },
                { title: "Set", cell: ({ updatedAt }) => <Time at={updatedAt} /> },
                mayChange && { title: "Actions", kind: "actions", cell: (secret) => <SecretActions secret={secret} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function CreateSecret() {
  return (
    <Action
      label="New secret"
      icon={Plus}
      primary
      confirmation={{
        title: "New secret",
        body: (
          <>
            <div class="fields">
              <Field label="Name" name="name" required mono placeholder="NPM_TOKEN" />
              <PoolField needs="admin" />
            </div>
            <SecretValueFields />
          </>
        ),
        verb: "Save the secret",
        async run(form) {
          const [pool, name] = [readText(form, "pool"), readText(form, "name")];
          if ((await client.secrets.listSecrets({ pool })).secrets.some((secret) => secret.name === name))
            throw new Error(`pool ${pool} has a secret ${name} already; choose “Replace” in its row`);
          await save(pool, name, form);
        },
      }}
    />
  );
}

function SecretActions({ secret: { pool, name } }: { secret: Secret }) {
  if (!hasRole("admin", { pool })) return null;
  return (
    <div class="row end">
      <Action
        label="Replace"
        subject={name}
        confirmation={{
          title: `Replace ${name} in pool ${pool}`,
          body: <SecretValueFields />,
          verb: "Save the secret",
          run: (form) => save(pool, name, form),
        }}
      />
      <Action
        label="Delete"
        subject={name}
        confirmation={{
          title: `Delete ${name} from pool ${pool}?`,
          body: <p>Its value cannot be recovered. A waiting job that names it is canceled when its turn comes.</p>,
          verb: "Delete the secret",
          isDangerous: true,
          run: () => client.secrets.deleteSecret({ pool, name }),
        }}
      />
    </div>
  );
}

async function save(pool: string, name: string, form: FormData): Promise<void> {
  const { warnings } = await client.secrets.setSecret({
    pool,
    name,
    value: await readSecretValue(form),
  });
  if (warnings.length > 0) openMessage(`${name} is saved`, <Notice tone="warn">{warnings.join("; ")}</Notice>);
}
