import { Server } from "lucide-preact";
import { printable } from "../../../model/text.js";
import type { Agent } from "../../../proto/gen/muster/v1/fleet_service_pb.js";
import { listPairs, Tags } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Meter } from "../../components/facts.js";
import { SearchBox } from "../../components/filters.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { PoolFilter } from "../../components/pool-field.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { buildLink, useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { hasRoleInPool } from "../../data/rights.js";
import { AddAgent } from "./add-agent.js";
import { AgentActions, AgentBadge, listResourceUse } from "./status.js";
import { Timeline } from "./timeline.js";

export function AgentsPage() {
  const { pool = "", q = "", window = "", view = "" } = useAddress().query;
  const live = useLive((call) => client.fleet.listAgents({ pool }, call), [pool]);
  const matches = ({ name, labels = {} }: { name: string; labels?: Agent["labels"] }) =>
    [name, ...listPairs(labels)].some((text) => text.toLowerCase().includes(q.trim().toLowerCase()));
  const agents = live.data?.agents.filter(matches) ?? [];
  const empty = q ? (
    <Empty title="No agent matches" icon={Server}>
      Try part of a name, or a label such as os=linux.
    </Empty>
  ) : (
    <Empty title={pool ? `No agents in pool ${pool}` : "No agents yet"} icon={Server}>
      An agent runs jobs on one of your machines.{" "}
      {hasRoleInPool("admin", pool) ? "“Add an agent” gives you the command to start one." : "Ask an admin to add one."}
    </Empty>
  );
  return (
    <Page title="Agents" actions={<AddAgent pool={pool} primary />}>
      <div class="row">
        <SearchBox label="Search by name or label" />
        <PoolFilter />
      </div>
      <Card flush>
        <Loaded live={live}>
          {() => (
            <Table
              rows={agents}
              getKey={({ id }) => id}
              empty={empty}
              columns={[
                {
                  title: "Agent",
                  kind: "main",
                  cell: (agent) => (
                    <NameCell name={printable(agent.name)} link={buildLink(`agents/${agent.id}`, { window, view })}>
                      {printable(
                        [agent.pool, describeMissingIsolation(agent), agent.unfitReason].filter(Boolean).join(" · "),
                      )}
                    </NameCell>
                  ),
                },
                { title: "Status", cell: (agent) => <StatusCell agent={agent} /> },
                { title: "Slots", cell: (agent) => <Meter used={agent.slotsInUse} total={agent.concurrency} /> },
                {
                  title: "Resources",
                  cell: (agent) =>
                    listResourceUse(agent).map(({ name, text }) => (
                      <small key={name} class="clipped">
                        {name} {text}
                      </small>
                    )),
                },
                { title: "Labels", kind: "text", cell: ({ labels }) => <Tags tags={listPairs(labels)} /> },
                hasRoleInPool("operator", pool) && {
                  title: "Actions",
                  kind: "actions",
                  cell: (agent) => (
                    <div class="row end">
                      <AgentActions agent={agent} inRow />
                    </div>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
      {live.data && <Timeline agents={agents} pool={pool} includes={matches} />}
    </Page>
  );
}

function StatusCell({ agent }: { agent: Agent }) {
  return (
    <>
      <AgentBadge agent={agent} />
      <small class="clipped">
        heard <Time at={agent.lastHeardAt} />
      </small>
    </>
  );
}

function describeMissingIsolation({ features }: Agent): string {
  return features.includes("isolation") ? "" : "does not isolate jobs";
}
