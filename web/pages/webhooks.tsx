import { Plus, Webhook as WebhookIcon } from "lucide-preact";
import { printable } from "../../model/text.js";
import { toWebhookFormatName } from "../../model/webhooks.js";
import { type Webhook, WebhookEvent, WebhookFormat } from "../../proto/gen/muster/v1/webhook_service_pb.js";
import { Action } from "../components/action.js";
import { Badge, Tags } from "../components/badge.js";
import { Copyable } from "../components/copyable.js";
import { openMessage } from "../components/dialog.js";
import { Empty } from "../components/empty.js";
import { Checkbox, Field } from "../components/form.js";
import { Card, Loaded, Page } from "../components/page.js";
import { PoolField } from "../components/pool-field.js";
import { NameCell, Table } from "../components/table.js";
import { Time } from "../components/time.js";
import { client } from "../data/client.js";
import { readText } from "../data/form-values.js";
import { useLive } from "../data/live.js";

const EVENTS = new Map([
  [WebhookEvent.FAILED, "A job has failed or timed out"],
  [WebhookEvent.LOST, "A job is lost"],
  [WebhookEvent.BATCH_FAILED, "A batch has ended with failures"],
  [WebhookEvent.PIPELINE_FAILED, "A pipeline has failed, or was canceled"],
  [WebhookEvent.PIPELINE_SUCCEEDED, "A pipeline has succeeded"],
  [WebhookEvent.APPROVAL_NEEDED, "A job waits for an approval"],
  [WebhookEvent.CRASH_LOOP, "A service keeps crashing"],
  [WebhookEvent.SCHEDULE_STALLED, "A schedule has stopped firing"],
  [WebhookEvent.PLAN_READY, "A plan is ready to apply"],
  [WebhookEvent.DRIFT, "A scheduled plan has found drift"],
  [WebhookEvent.APPLIED, "A plan has been applied"],
  [WebhookEvent.APPLY_FAILED, "An apply has failed, or was canceled"],
  [WebhookEvent.HELD, "A workspace is held"],
]);

const FORMATS: [string, string][] = [
  [String(WebhookFormat.UNSPECIFIED), "Choose by the URL"],
  [String(WebhookFormat.JSON), "JSON: the whole event"],
  [String(WebhookFormat.TEXT), "Text: Slack, Mattermost or Google Chat"],
  [String(WebhookFormat.DISCORD), "Discord"],
];

export function WebhooksPage() {
  const live = useLive((call) => client.webhooks.listWebhooks({}, call), []);
  return (
    <Page title="Webhooks" about="Each gets a signed POST when something needs attention." actions={<CreateWebhook />}>
      <Card flush>
        <Loaded live={live}>
          {({ webhooks }) => (
            <Table
              rows={webhooks}
              getKey={({ id }) => id}
              empty={
                <Empty title="No webhooks yet" icon={WebhookIcon}>
                  Choose “New webhook”, and paste the incoming URL of a chat channel to hear of failures there.
                </Empty>
              }
              columns={[
                {
                  title: "Receiver",
                  kind: "main",
                  cell: (webhook) => <Receiver webhook={webhook} />,
                },
                { title: "Status", cell: renderStatus },
                {
                  title: "Events",
                  kind: "text",
                  cell: ({ events }) => <Tags tags={events.map(formatEventName)} />,
                },
                { title: "Pool", cell: ({ pool }) => pool || "All" },
                { title: "Last delivery", cell: ({ lastDeliveredAt }) => <Time at={lastDeliveredAt} /> },
                { title: "Actions", kind: "actions", cell: (webhook) => <DeleteWebhook webhook={webhook} /> },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function Receiver({ webhook: { id, name, origin, format, createdBy, lastError } }: { webhook: Webhook }) {
  const facts = [name && origin, toWebhookFormatName(format), `by ${createdBy}`, id].filter(Boolean);
  return (
    <>
      <NameCell name={name || origin}>{printable(facts.join(" · "))}</NameCell>
      {lastError && <small>{printable(lastError)}</small>}
    </>
  );
}

function formatEventName(event: WebhookEvent): string {
  return WebhookEvent[event].toLowerCase().replaceAll("_", "-");
}

function renderStatus({ lastError, pending, lastDeliveredAt }: Webhook) {
  if (lastError) return <Badge label={pending > 0 ? `Failing, ${pending} to send` : "Failing"} tone="bad" />;
  if (pending > 0) return <Badge label={`${pending} to send`} tone="busy" />;
  return lastDeliveredAt ? <Badge label="Delivering" tone="good" /> : <Badge label="Nothing sent yet" tone="quiet" />;
}

function DeleteWebhook({ webhook: { id, name, origin } }: { webhook: Webhook }) {
  return (
    <Action
      label="Delete"
      subject={name || origin}
      confirmation={{
        title: name ? `Delete the webhook ${name}?` : `Delete the webhook to ${origin}?`,
        body: (
          <p>
            What <code>{id}</code> has yet to deliver is dropped.
          </p>
        ),
        verb: "Delete the webhook",
        isDangerous: true,
        run: () => client.webhooks.deleteWebhook({ id }),
      }}
    />
  );
}

function CreateWebhook() {
  const body = (
    <>
      <Field label="URL" name="url" required mono placeholder="https://chat.example.com/hooks/…" />
      <Field label="Name" name="name" placeholder="ops channel" hint="Lists show only the host of the URL." />
      <Field label="Format" name="format" options={FORMATS} />
      <PoolField needs="admin" orAll />
      <fieldset>
        <legend>Events</legend>
        {[...EVENTS].map(([event, words]) => (
          <Checkbox key={event} name="event" value={String(event)} on>
            {words}
          </Checkbox>
        ))}
      </fieldset>
    </>
  );
  async function run(form: FormData) {
    const events = form.getAll("event").map(Number);
    if (events.length === 0) throw new Error("choose at least one event");
    const { secret } = await client.webhooks.createWebhook({
      url: readText(form, "url"),
      name: readText(form, "name"),
      format: Number(readText(form, "format")),
      pool: readText(form, "pool"),
      events,
    });
    openMessage(
      "Copy the signing secret now",
      <>
        <Copyable what="secret" text={secret} />
        <p class="muted">The receiver checks each POST with it. It is shown only this once.</p>
      </>,
    );
  }
  return (
    <Action
      label="New webhook"
      icon={Plus}
      primary
      confirmation={{ title: "New webhook", body, verb: "Create the webhook", run }}
    />
  );
}
