import { create } from "@bufbuild/protobuf";
import { Plus, Workflow } from "lucide-preact";
import { shortenCommit } from "../../../model/repos.js";
import { printable, quoted } from "../../../model/text.js";
import type { Repo } from "../../../proto/gen/muster/v1/repo_service_pb.js";
import {
  type Trigger,
  type TriggerSettings,
  TriggerSettingsSchema,
} from "../../../proto/gen/muster/v1/trigger_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge, StateBadge, Tags } from "../../components/badge.js";
import { openMessage } from "../../components/dialog.js";
import { Empty } from "../../components/empty.js";
import { Choices, Field } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { Card, Loaded } from "../../components/page.js";
import { RowsField } from "../../components/rows-field.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { blameField, FieldError } from "../../data/field-error.js";
import { mergeNames, readNames, readText } from "../../data/form-values.js";
import { useLive } from "../../data/live.js";
import { hasRole, hasRoleThroughout } from "../../data/rights.js";

const LISTS = [
  {
    name: "branches",
    legend: "Branches",
    noun: "branch",
    hint: "It runs for pushes to these, and pull requests into them, with * for any text. With none it runs for every branch, and trusts only the default one.",
  },
  { name: "only", legend: "Only these jobs", noun: "job", hint: "They run with all that they need." },
  {
    name: "secrets",
    legend: "Secrets",
    noun: "secret",
    hint: "Its jobs may ask for these. A trigger with secrets or identities runs on only one kind of event.",
  },
  { name: "audiences", legend: "Identities", noun: "audience", hint: "Its jobs may ask for tokens for these." },
] as const;

export function Triggers({ repo }: { repo: Repo }) {
  const live = useLive((call) => client.triggers.listTriggers({ repo: repo.name }, call), [repo.name]);
  const ownPools = repo.pools.filter((pool) => hasRole("operator", { pool }));
  const mayChange = ownPools.length > 0;
  return (
    <Card title="Triggers" flush actions={mayChange && <CreateTrigger repo={repo.name} ownPools={ownPools} />}>
      <Loaded live={live}>
        {({ triggers }) => (
          <Table
            rows={triggers}
            getKey={({ name }) => name}
            empty={
              <Empty title="No triggers yet" icon={Workflow}>
                A trigger runs one of the repository's job files on each push or pull request.
              </Empty>
            }
            columns={[
              {
                title: "Trigger",
                kind: "main",
                cell: ({ name, settings }) => <NameCell name={name}>{settings && summarize(settings)}</NameCell>,
              },
              { title: "Pools", cell: ({ settings }) => settings?.pools.join(", ") },
              triggers.some(({ settings }) => settings?.secrets.length) && {
                title: "Secrets",
                cell: ({ settings }) => <Tags tags={settings?.secrets ?? []} />,
              },
              { title: "Last run", kind: "text", cell: renderLastRun },
              mayChange && {
                title: "Actions",
                kind: "actions",
                cell: (trigger) => <TriggerActions trigger={trigger} ownPools={ownPools} />,
              },
            ]}
          />
        )}
      </Loaded>
    </Card>
  );
}

function summarize({ file, onPush, onPullRequest, branches }: TriggerSettings): string {
  const events = [onPush && "pushes", onPullRequest && "pull requests"].filter(Boolean).join(" and ");
  return printable(`${file}, on ${events} to ${branches.join(", ") || "any branch"}`);
}

function renderLastRun({ lastRun }: Trigger) {
  if (!lastRun) return <span class="muted">None yet</span>;
  const { commit, ref, pipelineId, problem, state, createdAt } = lastRun;
  const place = ref.replace(/^refs\/heads\//, "").replace(/^refs\/pull\/(\d+)\/head$/, "#$1");
  const label = printable(`${place} at ${shortenCommit(commit)}`);
  return (
    <>
      {pipelineId ? <a href={`pipelines/${pipelineId}`}>{label}</a> : <span>{label}</span>}{" "}
      {problem ? <Badge label="Did not start" tone="bad" /> : <StateBadge state={state} />}
      <small class="clipped">{problem ? printable(problem) : <Time at={createdAt} />}</small>
    </>
  );
}

function CreateTrigger({ repo, ownPools }: { repo: string; ownPools: string[] }) {
  const initial = create(TriggerSettingsSchema, {
    file: "muster.yaml",
    onPush: true,
    onPullRequest: true,
    pools: ownPools.length === 1 ? ownPools : [],
  });
  async function run(form: FormData) {
    const name = readText(form, "name");
    // The server would replace it without a word.
    if (await findTrigger(repo, name))
      throw new FieldError("name", `there is a trigger ${quoted(name)} already; choose “Edit” in its row`);
    await save(repo, name, readSettings(form));
  }
  const body = (
    <>
      <Field label="Name" name="name" required placeholder="ci" hint="It is part of its commit statuses' names." />
      <SettingsFields initial={initial} ownPools={ownPools} />
    </>
  );
  return (
    <Action
      label="New trigger"
      icon={Plus}
      confirmation={{ title: "New trigger", body, verb: "Create the trigger", run }}
    />
  );
}

function TriggerActions({ trigger: { repo, name, settings }, ownPools }: { trigger: Trigger; ownPools: string[] }) {
  if (!settings || !hasRoleThroughout("operator", { pools: settings.pools, workspace: "" })) return null;
  return (
    <div class="row end">
      <Action
        label="Edit"
        subject={name}
        confirmation={{
          title: `Edit trigger ${name}`,
          body: <SettingsFields initial={settings} ownPools={ownPools} />,
          verb: "Save",
          run: (form, shown) => saveEdits(repo, name, readSettings(shown), readSettings(form)),
        }}
      />
      <Action
        label="Delete"
        subject={name}
        confirmation={{
          title: `Delete trigger ${name}?`,
          body: <p>Its pipelines go on. If a branch's protection requires its status, remove that on the forge.</p>,
          verb: "Delete the trigger",
          isDangerous: true,
          run: () => client.triggers.deleteTrigger({ repo, name }),
        }}
      />
    </div>
  );
}

function SettingsFields({ initial, ownPools }: { initial: TriggerSettings; ownPools: string[] }) {
  const { file, onPush, onPullRequest, pools } = initial;
  return (
    <>
      <Field label="Job file" name="file" initial={file} required mono hint="Its path in the repository." />
      <Choices
        legend="Runs on"
        name="on"
        options={[
          ["push", "Pushes"],
          ["pull-request", "Pull requests"],
        ]}
        initial={[...(onPush ? ["push"] : []), ...(onPullRequest ? ["pull-request"] : [])]}
      />
      <Choices
        legend="Pools"
        name="pools"
        options={[...new Set([...pools, ...ownPools])].map((pool) => [pool, pool])}
        initial={pools}
        hint="Its jobs may name these, and the first is their default."
      />
      {LISTS.map((list) => (
        <RowsField
          key={list.name}
          {...list}
          cells={[{ label: "Name" }]}
          initial={initial[list.name].map((each) => [each])}
        />
      ))}
    </>
  );
}

function readSettings(form: FormData): TriggerSettings {
  const [events, pools] = [form.getAll("on"), form.getAll("pools").map(String)];
  if (events.length === 0) throw new FieldError("on", "choose pushes, pull requests, or both");
  if (pools.length === 0) throw new FieldError("pools", "choose at least one pool");
  const settings = create(TriggerSettingsSchema, {
    file: readText(form, "file"),
    onPush: events.includes("push"),
    onPullRequest: events.includes("pull-request"),
    pools,
  });
  for (const { name } of LISTS) settings[name] = readNames(form, name);
  return settings;
}

/** The server replaces a trigger whole, so the edits are made to its latest settings. */
async function saveEdits(repo: string, name: string, shown: TriggerSettings, given: TriggerSettings): Promise<void> {
  const latest = (await findTrigger(repo, name))?.settings;
  if (!latest) throw new Error(`trigger ${name} has been deleted meanwhile`);
  const choose = <Key extends keyof TriggerSettings>(key: Key) => (given[key] === shown[key] ? latest : given)[key];
  const settings = {
    ...latest,
    file: choose("file"),
    onPush: choose("onPush"),
    onPullRequest: choose("onPullRequest"),
  };
  for (const list of ["pools" as const, ...LISTS.map((each) => each.name)])
    settings[list] = mergeNames(shown[list], given[list], latest[list]);
  await save(repo, name, settings);
}

async function findTrigger(repo: string, name: string): Promise<Trigger | undefined> {
  return (await client.triggers.listTriggers({ repo })).triggers.find((trigger) => trigger.name === name);
}

async function save(repo: string, name: string, settings: TriggerSettings): Promise<void> {
  const { warning } = await blameField(client.triggers.setTrigger({ repo, name, settings }), {
    already_exists: "name",
  });
  if (warning)
    openMessage(`${name} is saved, but would not run now`, <Notice tone="warn">{printable(warning)}</Notice>);
}
