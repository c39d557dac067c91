import { toAgentStatusName } from "../../../model/agent-statuses.js";
import { describeIsolation, describeLimits } from "../../../model/isolation.js";
import { printable } from "../../../model/text.js";
import { listPairs, Tags } from "../../components/badge.js";
import { Facts, History, Meter } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { Time } from "../../components/time.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { AgentActions, AgentBadge, listResourceUse, STATUS_STYLES } from "./status.js";
import { Timeline } from "./timeline.js";

export function AgentPage({ id }: { id: string }) {
  const { data, error } = useLive((call) => client.fleet.getAgent({ id }, call), [id]);
  const agent = data?.agent;
  if (!agent)
    return (
      <Page title="Agent" trail={[["Agents", "agents"]]}>
        <Pending error={error} />
        {/* Jobs still link to an agent that has been removed, and its runs are kept with them. */}
        {error && <Timeline agents={[{ id, name: id }]} pool="" />}
      </Page>
    );
  const meters = listResourceUse(agent).map(({ name, used, total, text }) => [
    name,
    <Meter key={name} used={used} total={total}>
      {text}
    </Meter>,
  ]);
  const events = agent.events.map(({ status, cause, time }) => ({
    ...STATUS_STYLES[toAgentStatusName(status)],
    cause,
    time,
  }));
  return (
    <Page
      title={agent.name}
      trail={[["Agents", "agents"]]}
      badge={<AgentBadge agent={agent} />}
      about={<code>{agent.id}</code>}
      actions={<AgentActions agent={agent} />}
    >
      {agent.unfitReason && <Notice tone="warn">It can take no work: {printable(agent.unfitReason)}</Notice>}
      <Card>
        <Facts
          across
          facts={{
            Pool: <a href={buildLink("agents", { pool: agent.pool })}>{agent.pool}</a>,
            "Last heartbeat": <Time at={agent.lastHeardAt} />,
            Version: agent.version,
            Session: agent.session,
            Jobs: <a href={buildLink("jobs", { q: agent.name, pool: agent.pool })}>See its jobs</a>,
          }}
        />
      </Card>
      <Timeline agents={[agent]} pool={agent.pool} />
      <div class="split">
        <Card title="Capacity">
          <Facts
            facts={{
              Slots: <Meter used={agent.slotsInUse} total={agent.concurrency} />,
              ...Object.fromEntries(meters),
              Labels: <Tags tags={listPairs(agent.labels)} />,
              Isolation: describeIsolation(agent.features),
              Limits: describeLimits(agent.features),
              Features: agent.features.length > 0 && <Tags tags={agent.features} />,
            }}
          />
        </Card>
        <Card title="Events">
          <History events={events.toReversed()} />
        </Card>
      </div>
    </Page>
  );
}
