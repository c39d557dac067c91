import "./overview.css";
import { durationFromMs } from "@bufbuild/protobuf/wkt";
import type { ComponentChildren } from "preact";
import type { ActivityStep } from "../../../proto/gen/muster/v1/activity_service_pb.js";
import type { Pool } from "../../../proto/gen/muster/v1/pool_service_pb.js";
import { Empty } from "../../components/empty.js";
import { Meter } from "../../components/facts.js";
import { useTimeWindow, ViewChoice, WindowChoice } from "../../components/filters.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { PoolFilter } from "../../components/pool-field.js";
import { buildLink, useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";
import { AddAgent } from "../agents/add-agent.js";
import { RunButton } from "../jobs/run.js";
import { Activity, countFailures } from "./activity.js";
import { Concerns } from "./concerns.js";

const POLL_MS = 5000;
const CONCERN_KINDS =
  "Stuck jobs and schedules, silent agents, failing providers and webhooks, held workspaces, and plans and jobs to approve";

export function OverviewPage() {
  const { pool = "" } = useAddress().query;
  const span = useTimeWindow();
  const pools = useLive(
    async (call) => (await client.pools.listPools({}, call)).pools.filter(({ name }) => !pool || name === pool),
    [pool],
  );
  const concerns = useLive((call) => client.activity.listConcerns({ pool }, call), [pool], POLL_MS);
  const activity = useLive(
    (call) => client.activity.getActivity({ pool, window: durationFromMs(span.ms) }, call),
    [pool, span.ms],
    POLL_MS,
  );
  return (
    <Page
      title="Overview"
      actions={
        <>
          <PoolFilter />
          <RunButton />
        </>
      }
    >
      <Figures pools={pools.data} steps={activity.data?.steps} span={span.label} pool={pool} />
      <div class="split overview-now">
        <Card title="Needs attention" flush>
          <Loaded live={concerns}>{(data) => <Concerns concerns={data.concerns} kinds={CONCERN_KINDS} />}</Loaded>
        </Card>
        <Card title="Slots in use">
          <Loaded live={pools}>{(data) => <Slots pools={data} />}</Loaded>
        </Card>
      </div>
      <div class="row apart">
        <h2 class="overview-heading">Activity</h2>
        <div class="row">
          <ViewChoice />
          <WindowChoice />
        </div>
      </div>
      <Loaded live={activity}>{(data) => <Activity activity={data} />}</Loaded>
    </Page>
  );
}

function Figures({ pools, steps, span, pool }: { pools?: Pool[]; steps?: ActivityStep[]; span: string; pool: string }) {
  const sum = <T,>(items: T[] | undefined, getCount: (item: T) => number) =>
    items?.reduce((total, item) => total + getCount(item), 0).toLocaleString() ?? "–";
  const jobs = (state: string, window = "") => buildLink("jobs", { state, pool, window });
  return (
    <div class="figures">
      <Figure label="Running" tone="busy" link={jobs("running")} value={sum(pools, (p) => p.jobsActive)}>
        in {sum(pools, (p) => p.slots)} slots
      </Figure>
      <Figure label="Queued" tone="warn" link={jobs("waiting")} value={sum(pools, (p) => p.jobsQueued)}>
        and {sum(pools, (p) => p.jobsBlocked)} blocked
      </Figure>
      <Figure label="Succeeded" tone="good" link={jobs("succeeded", span)} value={sum(steps, (step) => step.succeeded)}>
        in {span}
      </Figure>
      <Figure label="Failed" tone="bad" link={jobs("failed", span)} value={sum(steps, countFailures)}>
        in {span}
      </Figure>
    </div>
  );
}

function Figure(props: Record<"label" | "tone" | "link" | "value", string> & { children: ComponentChildren }) {
  return (
    <a class="card figure" href={props.link} data-tone={props.tone}>
      <span class="row">
        <i class="dot" />
        {props.label}
      </span>
      <strong>{props.value}</strong> <small>{props.children}</small>
    </a>
  );
}

function Slots({ pools }: { pools: Pool[] }) {
  const { pool, window = "" } = useAddress().query;
  if (pools.every(({ agentsOnline }) => agentsOnline === 0)) {
    return (
      <Empty title="No agent is online" action={<AddAgent pool={pool} />}>
        {hasRoleInPool("admin", pool) ? "Jobs wait until there is one." : "Jobs wait until an admin adds one."}
      </Empty>
    );
  }
  return (
    <ul class="stack slots">
      {pools.map(({ name, slots, jobsActive, jobsQueued, agentsOnline }) => (
        <li key={name}>
          <div class="row apart">
            <a href={buildLink("agents", { pool: name, window })}>{name}</a>
            <small>
              {agentsOnline} online{jobsQueued > 0 && ` · ${jobsQueued.toLocaleString()} queued`}
            </small>
          </div>
          <Meter used={jobsActive} total={slots} />
        </li>
      ))}
    </ul>
  );
}
