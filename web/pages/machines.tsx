import { durationMs } from "@bufbuild/protobuf/wkt";
import { Cloud } from "lucide-preact";
import { type MachineStateName, toMachineStateName } from "../../model/machines.js";
import { printable } from "../../model/text.js";
import { formatDuration } from "../../model/units.js";
import { type Machine, MachineState } from "../../proto/gen/muster/v1/machine_service_pb.js";
import type { Pool } from "../../proto/gen/muster/v1/pool_service_pb.js";
import { Action } from "../components/action.js";
import { Badge, type BadgeStyle } from "../components/badge.js";
import { Empty } from "../components/empty.js";
import { Facts } from "../components/facts.js";
import { Notice } from "../components/notice.js";
import { Card, Loaded, Page } from "../components/page.js";
import { PoolFilter } from "../components/pool-field.js";
import { NameCell, Table } from "../components/table.js";
import { Time } from "../components/time.js";
import { useAddress } from "../data/address.js";
import { client } from "../data/client.js";
import { useLive } from "../data/live.js";
import { hasRole } from "../data/rights.js";

const MACHINE_STYLES: Record<MachineStateName, BadgeStyle> = {
  creating: { label: "Creating", tone: "busy" },
  booting: { label: "Booting", tone: "busy" },
  ready: { label: "Ready", tone: "good" },
  draining: { label: "Draining", tone: "warn" },
  rebooting: { label: "Rebooting", tone: "busy" },
  starting: { label: "Starting", tone: "busy" },
  deleting: { label: "Deleting", tone: "quiet" },
};

export function MachinesPage() {
  const { pool = "" } = useAddress().query;
  const live = useLive(
    async (call) => {
      const [{ pools }, { machines }] = await Promise.all([
        client.pools.listPools({}, call),
        client.machines.listMachines({ pool }, call),
      ]);
      return { pools: pools.filter(({ name, scaling }) => scaling && (!pool || name === pool)), machines };
    },
    [pool],
  );
  return (
    <Page title="Machines" about="A pool can make machines as its queue grows, and delete them when they are idle.">
      <div class="row">
        <PoolFilter />
      </div>
      <Loaded live={live}>
        {({ pools, machines }) =>
          pools.length > 0 ? (
            pools.map((one) => (
              <PoolMachines key={one.name} pool={one} machines={machines.filter(({ pool }) => pool === one.name)} />
            ))
          ) : (
            <Card flush>
              <Empty title={pool ? `Pool ${pool} owns no machines` : "No pool owns machines"} icon={Cloud}>
                An admin can give one some with <code>muster pool set POOL --machines FILE</code>.
              </Empty>
            </Card>
          )
        }
      </Loaded>
    </Page>
  );
}

function PoolMachines({ pool: { name, scaling, machineSpec: spec }, machines }: { pool: Pool; machines: Machine[] }) {
  return (
    <Card title={`Pool ${name}`} flush>
      <div class="card-body stack">
        {scaling?.failure && (
          <Notice tone="bad">
            {printable(scaling.failure)}. It began <Time at={scaling.failingSince} />.
          </Notice>
        )}
        <Facts
          across
          facts={{
            Machines: `${machines.length}, of at most ${spec?.max ?? 0}`,
            Provider: spec?.provider.case,
            Keeps: spec && `at least ${spec.min}, and ${spec.spare} spare`,
            "Idle timeout": spec?.idleTimeout && formatDuration(durationMs(spec.idleTimeout)),
            Zones: spec?.zones.join(", "),
          }}
        />
        {scaling?.lastChange && (
          <p class="muted">
            The pool last scaled <Time at={scaling.lastChangeAt} />, and {printable(scaling.lastChange)}.
          </p>
        )}
      </div>
      <Table
        rows={machines}
        getKey={({ id }) => id}
        empty={<Empty title="No machines now">The pool makes one when a job needs it.</Empty>}
        columns={[
          {
            title: "Machine",
            kind: "main",
            cell: ({ id, agentId, state, reason, failure }) => (
              <NameCell name={id} link={agentId && state !== MachineState.DELETING ? `agents/${agentId}` : undefined}>
                {printable(failure || reason)}
              </NameCell>
            ),
          },
          { title: "State", cell: ({ state }) => <Badge {...MACHINE_STYLES[toMachineStateName(state)]} /> },
          { title: "Zone", cell: ({ zone }) => printable(zone) },
          { title: "Jobs", kind: "number", cell: ({ jobs }) => jobs },
          { title: "Created", cell: ({ createdAt }) => <Time at={createdAt} /> },
          hasRole("admin", { pool: name }) && {
            title: "Actions",
            kind: "actions",
            cell: (one) => <Actions machine={one} />,
          },
        ]}
      />
    </Card>
  );
}

function Actions({ machine: { id, state } }: { machine: Machine }) {
  if (state === MachineState.DRAINING || state === MachineState.DELETING) return null;
  return (
    <div class="row end">
      {state === MachineState.READY && (
        <Action
          label="Reboot"
          subject={id}
          confirmation={{
            title: `Reboot ${id}?`,
            body: (
              <p>It takes no new job, and reboots when its last has ended. If its provider cannot, it is replaced.</p>
            ),
            verb: "Reboot the machine",
            run: () => client.machines.rebootMachine({ id }),
          }}
        />
      )}
      <Action
        label="Replace"
        subject={id}
        confirmation={{
          title: `Replace ${id}?`,
          body: <p>A new machine joins first. This one is then drained, and deleted when its last job has ended.</p>,
          verb: "Replace the machine",
          run: () => client.machines.replaceMachine({ id }),
        }}
      />
    </div>
  );
}
