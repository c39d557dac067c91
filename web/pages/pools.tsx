import { Plus } from "lucide-preact";
import { getErrorMessage } from "../../model/errors.js";
import { MAX_PRIORITY } from "../../model/readers/job-values.js";
import { parseInteger } from "../../model/readers/values.js";
import { refusedField } from "../../model/refusal.js";
import { PLACEMENT_STRATEGIES, type PlacementStrategy, toStrategy, toStrategyName } from "../../model/strategies.js";
import { printable } from "../../model/text.js";
import type { Pool } from "../../proto/gen/muster/v1/pool_service_pb.js";
import { Action } from "../components/action.js";
import { Empty } from "../components/empty.js";
import { Meter } from "../components/facts.js";
import { Checkbox, Field } from "../components/form.js";
import { Card, Loaded, Page } from "../components/page.js";
import { NameCell, Table } from "../components/table.js";
import { buildLink } from "../data/address.js";
import { client } from "../data/client.js";
import { parseField, readInteger, readText } from "../data/form-values.js";
import { useLive } from "../data/live.js";
import { hasRole, hasRoleInPool, ownsServer } from "../data/rights.js";

const STRATEGIES: Record<PlacementStrategy, string> = {
  spread: "Spread: the agent with the fewest jobs of that name",
  balance: "Balance: the agent that is least in use",
  pack: "Pack: the agent with the least room",
};

export function PoolsPage() {
  const live = useLive((call) => client.pools.listPools({}, call), []);
  return (
    <Page title="Pools" about="A pool is a set of agents that share a queue." actions={ownsServer() && <CreatePool />}>
      <Card flush>
        <Loaded live={live}>
          {({ pools }) => (
            <Table
              rows={pools}
              getKey={({ name }) => name}
              empty={<Empty title="None of your pools exists">Ask an admin for a role in another.</Empty>}
              columns={[
                {
                  title: "Pool",
                  kind: "main",
                  cell: ({ name, description }) => (
                    <NameCell name={name} link={buildLink("agents", { pool: name })}>
                      {printable(description)}
                    </NameCell>
                  ),
                },
                { title: "Slots", cell: ({ jobsActive, slots }) => <Meter used={jobsActive} total={slots} /> },
                { title: "Agents online", kind: "number", cell: (pool) => pool.agentsOnline },
                pools.some(({ scaling }) => scaling) && {
                  title: "Machines",
                  kind: "number",
                  cell: ({ name, scaling, machineSpec }) =>
                    scaling && (
                      <a href={buildLink("machines", { pool: name })}>
                        {scaling.machines} of {machineSpec?.max ?? 0}
                      </a>
                    ),
                },
                {
                  title: "Queued",
                  kind: "number",
                  cell: ({ name, jobsQueued }) => (
                    <a href={buildLink("jobs", { pool: name, state: "waiting" })}>{jobsQueued.toLocaleString()}</a>
                  ),
                },
                { title: "Blocked", kind: "number", cell: (pool) => pool.jobsBlocked.toLocaleString() },
                { title: "Strategy", cell: (pool) => toStrategyName(pool.strategy) },
                {
                  title: "Max per user",
                  kind: "number",
                  cell: (pool) => (pool.maxPerUser ? pool.maxPerUser.toLocaleString() : "unlimited"),
                },
                { title: "Max priority", kind: "number", cell: (pool) => pool.maxPriority.toLocaleString() },
                hasRoleInPool("admin") && {
                  title: "Actions",
                  kind: "actions",
                  cell: (pool) => <PoolActions pool={pool} />,
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function CreatePool() {
  return (
    <Action
      label="New pool"
      icon={Plus}
      primary
      confirmation={{
        title: "New pool",
        body: (
          <>
            <Field label="Name" name="name" required placeholder="linux-large" />
            <Settings />
          </>
        ),
        verb: "Create the pool",
        run: (form) => client.pools.createPool({ name: readText(form, "name"), ...readSettings(form) }),
      }}
    />
  );
}

function PoolActions({ pool }: { pool: Pool }) {
  const { name } = pool;
  if (!hasRole("admin", { pool: name })) return null;
  return (
    <div class="row end">
      {name !== "default" && (
        <Action
          label="Delete"
          subject={name}
          confirmation={{
            title: `Delete pool ${name}?`,
            body: (
              <>
                <p>
                  Its agents' tokens are revoked. It must have no live job, agent or machine, and its ended jobs stay.
                </p>
                <Checkbox name="force">Delete its secrets and webhooks too</Checkbox>
              </>
            ),
            verb: "Delete the pool",
            isDangerous: true,
            run: (form) => deletePool(name, form.has("force")),
          }}
        />
      )}
      <Action
        label="Edit"
        subject={name}
        confirmation={{
          title: `Edit pool ${name}`,
          body: <Settings pool={pool} />,
          verb: "Save",
          run: (form) => saveEdits(pool, form),
        }}
      />
    </div>
  );
}

async function deletePool(name: string, force: boolean): Promise<void> {
  try {
    await client.pools.deletePool({ name, force });
  } catch (cause) {
    if (refusedField(cause) !== "force") throw cause;
    throw new Error(`${getErrorMessage(cause)}; tick the box above to delete all`, { cause });
  }
}

/** Sends only what differs from what the form began with, so that a colleague's change to another field stays. */
async function saveEdits(pool: Pool, form: FormData): Promise<void> {
  const given = readSettings(form);
  // A field of one line drops the line breaks from its initial value.
  const shownDescription = pool.description.replace(/[\r\n]/g, "").trim();
  const unlessSame = <Value,>(value: Value, shown: Value) => (value === shown ? undefined : value);
  const changes = {
    description: unlessSame(given.description, shownDescription),
    strategy: unlessSame(given.strategy, pool.strategy),
    maxPerUser: unlessSame(given.maxPerUser, pool.maxPerUser),
    maxPriority: unlessSame(given.maxPriority, pool.maxPriority),
  };
  if (Object.values(changes).every((value) => value === undefined)) return;
  await client.pools.updatePool({ name: pool.name, ...changes });
}

function Settings({ pool }: { pool?: Pool }) {
  return (
    <>
      <Field label="Description" name="description" initial={pool?.description} />
      <Field
        label="Strategy"
        name="strategy"
        initial={pool ? toStrategyName(pool.strategy) : "balance"}
        options={PLACEMENT_STRATEGIES.map((name) => [name, STRATEGIES[name]])}
        hint="Which agent gets a job that names no strategy."
      />
      <div class="fields">
        <Field
          label="Max per user"
          name="max per user"
          initial={String(pool?.maxPerUser || "")}
          placeholder="Unlimited"
          hint="How many of one user's jobs run at once."
        />
        <Field
          label="Max priority"
          name="max priority"
          initial={String(pool?.maxPriority || "")}
          placeholder="0"
          hint="Only admins may give a higher one."
        />
      </div>
    </>
  );
}

function readSettings(form: FormData) {
  return {
    description: readText(form, "description"),
    strategy: toStrategy(readText(form, "strategy") as PlacementStrategy),
    maxPerUser: readInteger(form, "max per user"),
    maxPriority: parseField(form, "max priority", (given) => parseInteger(given, 0, MAX_PRIORITY)) ?? 0,
  };
}
