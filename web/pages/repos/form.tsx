import { durationMs } from "@bufbuild/protobuf/wkt";
import { Plus } from "lucide-preact";
import { FORGE_BY_NAME, FORGES, type ForgeName } from "../../../model/repos.js";
import { formatDuration } from "../../../model/units.js";
import type { Repo } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import { Action } from "../../components/action.js";
import { Copyable } from "../../components/copyable.js";
import { openMessage } from "../../components/dialog.js";
import { Checkbox, Choices, Field } from "../../components/form.js";
import { usePoolNames } from "../../components/pool-field.js";
import { client } from "../../data/client.js";
import { blameField, FieldError } from "../../data/field-error.js";
import { mergeNames, readDuration, readText } from "../../data/form-values.js";
import { hasRole } from "../../data/rights.js";

const FORGE_LABELS: Record<ForgeName, string> = { github: "GitHub, or Enterprise", gitea: "Gitea, or Forgejo" };
const TOKEN_HINT = "It reads the repository, and writes statuses and comments. No job ever gets it.";

export function AddRepo() {
  const body = (
    <>
      <div class="fields">
        <Field label="Name" name="name" required placeholder="infra" />
        <Field label="Forge" name="forge" options={FORGES.map((forge) => [forge, FORGE_LABELS[forge]])} />
      </div>
      <Field label="URL" name="url" required mono placeholder="https://github.com/acme/infra" />
      <Field label="Access token" name="token" required isSecret hint={TOKEN_HINT} />
      <UseFields />
    </>
  );
  async function run(form: FormData) {
    const call = client.repos.createRepo({
      name: readText(form, "name"),
      forge: FORGE_BY_NAME[readText(form, "forge") as ForgeName],
      url: readText(form, "url"),
      token: readText(form, "token"),
      pools: readPools(form),
      pollInterval: readDuration(form, "poll_interval"),
    });
    showWebhook(await blameField(call, { already_exists: "name" }));
  }
  return (
    <Action
      label="Add a repository"
      icon={Plus}
      primary
      confirmation={{ title: "Add a repository", body, verb: "Check and add it", run }}
    />
  );
}

export function EditRepo({ repo }: { repo: Repo }) {
  const { name, url, pools } = repo;
  const body = (
    <>
      <Field label="URL" name="url" initial={url} required mono hint="Change it after a rename on the forge." />
      <Field label="New access token" name="token" isSecret placeholder="Keep the present one" hint={TOKEN_HINT} />
      <UseFields repo={repo} />
      <Checkbox name="new_webhook_secret">Replace the webhook's secret, and show it</Checkbox>
    </>
  );
  // Only what was edited is sent, so that what a colleague has changed since the dialog opened stays.
  async function run(form: FormData, shown: FormData) {
    const isEdited = (field: string) => readText(form, field) !== readText(shown, field);
    const chosen = readPools(form);
    const hasNewPools = chosen.length !== pools.length || chosen.some((pool) => !pools.includes(pool));
    const request = {
      name,
      url: isEdited("url") ? readText(form, "url") : undefined,
      token: readText(form, "token") || undefined,
      pools: hasNewPools ? mergeNames(pools, chosen, (await client.repos.getRepo({ name })).repo?.pools ?? []) : [],
      pollInterval: isEdited("poll_interval") ? readDuration(form, "poll_interval") : undefined,
      newWebhookSecret: form.has("new_webhook_secret"),
    };
    const response = await blameField(client.repos.updateRepo(request));
    if (response.webhookSecret) showWebhook(response);
  }
  return <Action label="Edit" confirmation={{ title: `Edit repository ${name}`, body, verb: "Save", run }} />;
}

function UseFields({ repo }: { repo?: Repo }) {
  const own = usePoolNames().filter((pool) => hasRole("admin", { pool }));
  const chosen = repo?.pools ?? (own.length === 1 ? own : []);
  return (
    <>
      <Choices
        legend="Pools that may use it"
        name="pools"
        options={[...new Set([...chosen, ...own])].map((pool) => [pool, pool])}
        initial={chosen}
        hint="Their operators can read all of its files, by way of a workspace or a trigger."
      />
      <Field
        label="Poll every"
        name="poll_interval"
        initial={repo?.pollInterval && formatDuration(durationMs(repo.pollInterval))}
        required={repo !== undefined}
        placeholder="30s"
      />
    </>
  );
}

function readPools(form: FormData): string[] {
  const pools = form.getAll("pools").map(String);
  if (pools.length === 0) throw new FieldError("pools", "choose at least one pool");
  return pools;
}

function showWebhook({ repo, webhookSecret }: { repo?: Repo; webhookSecret: string }): void {
  openMessage(
    "Give the forge this webhook",
    <>
      <p>
        The repository is polled in any case. To hear of changes at once, add a webhook for pushes, pull requests and
        their comments, with this URL:
      </p>
      <Copyable what="URL" text={repo?.webhookUrl ?? ""} />
      <p>And this secret, which is shown only this once:</p>
      <Copyable what="secret" text={webhookSecret} />
    </>,
  );
}
