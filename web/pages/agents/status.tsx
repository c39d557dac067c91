import { LogOut, Pause, Play, Trash2 } from "lucide-preact";
import { type AgentStatusName, isOnline, toAgentStatusName } from "../../../model/agent-statuses.js";
import { formatAmount, getAmount } from "../../../model/resources.js";
import type { Agent } from "../../../proto/gen/muster/v1/fleet_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge, type BadgeStyle } from "../../components/badge.js";
import { Loaded } from "../../components/page.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { hasRole } from "../../data/rights.js";

export const STATUS_STYLES: Record<AgentStatusName, BadgeStyle> = {
  idle: { label: "Idle", tone: "good" },
  busy: { label: "Busy", tone: "busy" },
  unknown: { label: "Unknown", tone: "bad" },
  errored: { label: "Errored", tone: "bad" },
  exited: { label: "Exited", tone: "quiet" },
};

/**
 * For an agent that is online, the badge shows what keeps it from working, if anything does, and otherwise its status.
 */
export function AgentBadge({ agent: { status, draining, paused, unfitReason, disconnected } }: { agent: Agent }) {
  if (disconnected) return <Badge label="Disconnected" tone="bad" />;
  const name = toAgentStatusName(status);
  const flag = isOnline(name) && ((draining && "Draining") || (paused && "Paused") || (unfitReason && "Unfit"));
  return flag ? <Badge label={flag} tone="warn" /> : <Badge {...STATUS_STYLES[name]} />;
}

export function listResourceUse({ resources, resourcesInUse }: Agent) {
  return Object.keys(resources)
    .sort()
    .map((name) => {
      const [used, total] = [getAmount(resourcesInUse, name), getAmount(resources, name)];
      return { name, used, total, text: `${formatAmount(name, used)} / ${formatAmount(name, total)}` };
    });
}

export function AgentActions({ agent, inRow }: { agent: Agent; inRow?: boolean }) {
  const { go } = useAddress();
  const { id, name, paused, draining } = agent;
  if (!hasRole("operator", { pool: agent.pool })) return null;
  const subject = inRow ? name : undefined;
  const isUp = isOnline(toAgentStatusName(agent.status)) && !agent.disconnected;
  return (
    <>
      <Action
        label={paused ? "Resume" : "Pause"}
        subject={subject}
        icon={inRow ? undefined : paused ? Play : Pause}
        run={() => (paused ? client.fleet.resumeAgent({ id }) : client.fleet.pauseAgent({ id }))}
      />
      {isUp && !draining && (
        <Action
          label="Drain"
          subject={subject}
          icon={inRow ? undefined : LogOut}
          confirmation={{
            title: `Drain ${name}?`,
            body: <DrainEffects agent={agent} />,
            verb: "Drain the agent",
            isDangerous: true,
            run: () => client.fleet.drainAgent({ id }),
          }}
        />
      )}
      {!isUp && hasRole("admin", { pool: agent.pool }) && (
        <Action
          label="Remove"
          subject={subject}
          icon={inRow ? undefined : Trash2}
          confirmation={{
            title: `Remove ${name}?`,
            body: <p>It leaves the list. If it is still alive, it registers again and keeps its jobs.</p>,
            verb: "Remove the agent",
            isDangerous: true,
            run: () => client.fleet.removeAgent({ id }).then(() => inRow || go("agents")),
          }}
        />
      )}
    </>
  );
}

function DrainEffects({ agent: { id, pool } }: { agent: Agent }) {
  const live = useLive((call) => client.machines.listMachines({ pool }, call), [pool], SLOW_POLL_MS);
  return (
    <Loaded live={live}>
      {({ machines }) => {
        const machine = machines.find(({ agentId }) => agentId === id);
        return (
          <p>
            It finishes its jobs, takes no more, and exits.{" "}
            {machine ? (
              <strong>
                Pool {pool} then deletes its machine, {machine.id}, with everything on it.
              </strong>
            ) : (
              "Somebody must start it again on its machine."
            )}
          </p>
        );
      }}
    </Loaded>
  );
}
