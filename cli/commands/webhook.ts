import type { Command } from "commander";
import { requireField } from "../../client/connection/replies.js";
import {
  toWebhookEvent,
  toWebhookEventNames,
  toWebhookFormatName,
  WEBHOOK_EVENTS,
  WEBHOOK_FORMAT_BY_NAME,
  WEBHOOK_FORMATS,
  type WebhookEventName,
  type WebhookFormatName,
} from "../../model/webhooks.js";
import {
  CreateWebhookResponseSchema,
  type Webhook,
  WebhookSchema,
} from "../../proto/gen/muster/v1/webhook_service_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { addConnectionOptions, addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { listed, nonEmpty, oneOf } from "../flags/values.js";
import { formatAgo } from "../output/cells.js";
import { type Columns, printJson, printLines, printList, type ResourceView, toProtoJson } from "../output/print.js";
import { note } from "../terminal/failure.js";

interface CreateOptions extends OutputOptions {
  on: WebhookEventName[];
  pool?: string;
  name?: string;
  format?: WebhookFormatName;
}

const COLUMNS: Columns<Webhook> = {
  ID: (webhook) => webhook.id,
  NAME: (webhook) => webhook.name,
  TO: (webhook) => webhook.origin,
  FORMAT: (webhook) => toWebhookFormatName(webhook.format) ?? "",
  ON: (webhook) => toWebhookEventNames(webhook.events).join(","),
  POOL: (webhook) => webhook.pool || "(all)",
  PENDING: (webhook) => webhook.pending,
  DELIVERED: (webhook) => (webhook.lastDeliveredAt ? formatAgo(webhook.lastDeliveredAt) : "never"),
  PROBLEM: (webhook) => webhook.lastError && { text: webhook.lastError, colour: "red" },
};

const WEBHOOK: ResourceView<typeof WebhookSchema> = {
  schema: WebhookSchema,
  none: "there are no webhooks; add one with: muster webhook create URL --on failed,lost",
  columns: COLUMNS,
  fields: COLUMNS,
};

export function addWebhookCommands(program: Command): void {
  const webhook = program
    .command("webhook")
    .description("Manage the URLs that are told when something needs attention.");
  acceptShortIds(webhook, "webhook");

  addRemoteCommand(webhook, "create <url>", "Create a webhook, and print its signing secret this once.")
    .requiredOption("--on <events>", `any of ${WEBHOOK_EVENTS.join(", ")}, with commas`, listed(oneOf(WEBHOOK_EVENTS)))
    .option("--pool <pool>", "only for this pool", nonEmpty)
    .option("--name <name>", "tells it from others to the same host", nonEmpty)
    .option(
      "--format <format>",
      "json, text (Slack, Mattermost, Google Chat) or discord; by default, json unless the host is Google Chat or Discord",
      oneOf(WEBHOOK_FORMATS),
    )
    .action(create);

  addRemoteCommand(webhook, "list", "List webhooks, and how their deliveries fare.").action(
    async (options: OutputOptions, command: Command) => {
      printList(WEBHOOK, (await connectFromFlags(command).webhooks.listWebhooks({})).webhooks, options);
    },
  );

  addConnectionOptions(webhook.command("delete <id>"))
    .description("Delete a webhook, and what it had yet to deliver.")
    .action(async (id: string, _options: unknown, command: Command) => {
      await connectFromFlags(command).webhooks.deleteWebhook({ id });
      note(`deleted webhook ${id}`);
    });
}

async function create(url: string, options: CreateOptions, command: Command) {
  const { on, pool, name, format } = options;
  const request = { url, events: on.map(toWebhookEvent), pool, name, format: format && WEBHOOK_FORMAT_BY_NAME[format] };
  const response = await connectFromFlags(command).webhooks.createWebhook(request);
  if (options.json) return printJson(toProtoJson({ schema: CreateWebhookResponseSchema }, response));
  note(`created webhook ${requireField(response.webhook).id}; this is its signing secret, shown only this once`);
  printLines([response.secret]);
}
