import { CalendarClock } from "lucide-preact";
import { printable } from "../../../model/text.js";
import { type Tick, TickOutcome } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Badge, type BadgeStyle } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Facts } from "../../components/facts.js";
import { Notice } from "../../components/notice.js";
import { Card, Page, Pending } from "../../components/page.js";
import { Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { Spec } from "../job/spec.js";
import { ScheduleActions } from "./actions.js";
import { ScheduleBadge, TickResult } from "./status.js";

const MAX_SPECS = 50;
const TICK_STYLES: Record<TickOutcome, BadgeStyle> = {
  [TickOutcome.UNSPECIFIED]: { label: "Unknown", tone: "quiet" },
  [TickOutcome.FIRED]: { label: "Fired", tone: "quiet" },
  [TickOutcome.SKIPPED]: { label: "Skipped", tone: "warn" },
  [TickOutcome.REFUSED]: { label: "Refused", tone: "bad" },
  [TickOutcome.DELAYED]: { label: "Delayed", tone: "warn" },
};

export function SchedulePage({ name }: { name: string }) {
  const { data, error } = useLive((call) => client.schedules.getSchedule({ name }, call), [name]);
  const trail: [string, string][] = [["Schedules", "schedules"]];
  const schedule = data?.schedule;
  if (!schedule)
    return (
      <Page title="Schedule" trail={trail}>
        <Pending error={error} />
      </Page>
    );
  return (
    <Page
      title={schedule.name}
      trail={trail}
      badge={<ScheduleBadge schedule={schedule} />}
      about={<code>{schedule.id}</code>}
      actions={<ScheduleActions schedule={schedule} />}
    >
      {schedule.obstacle && <Notice tone="bad">{printable(schedule.obstacle)}</Notice>}
      <Card>
        <Facts
          across
          facts={{
            When: <code>{schedule.cron}</code>,
            "Time zone": schedule.timezone,
            Next: !schedule.obstacle && schedule.nextTickAt && <Time at={schedule.nextTickAt} />,
            Overlap: schedule.allowOverlap ? "Allowed" : "Skips a tick",
            By: schedule.createdBy,
            Jobs: <a href={buildLink("jobs", { q: schedule.name })}>See its jobs</a>,
          }}
        />
      </Card>
      <div class="halves">
        <div class="stack">
          {schedule.jobs.slice(0, MAX_SPECS).map((spec, index) => (
            <Spec key={index} title={`Job ${index + 1}: ${printable(spec.name)}`} spec={spec} isTemplate />
          ))}
          {schedule.jobs.length > MAX_SPECS && (
            <p class="muted">
              <code>muster schedule show {schedule.name}</code> lists all {schedule.jobs.length} jobs.
            </p>
          )}
        </div>
        <Ticks ticks={schedule.ticks} />
      </div>
    </Page>
  );
}

function Ticks({ ticks }: { ticks: Tick[] }) {
  return (
    <Card title="Latest ticks" flush>
      <Table
        rows={ticks}
        getKey={({ time }) => `${time?.seconds}.${time?.nanos}`}
        empty={
          <Empty title="No tick yet" icon={CalendarClock}>
            Each tick appears here, with how its jobs fared.
          </Empty>
        }
        columns={[
          { title: "Due", cell: ({ time }) => <Time at={time} exact /> },
          {
            title: "Tick",
            cell: ({ outcome }) => <Badge {...(TICK_STYLES[outcome] ?? TICK_STYLES[TickOutcome.UNSPECIFIED])} />,
          },
          { title: "Result", kind: "text", cell: (tick) => printable(tick.reason) || <TickResult tick={tick} /> },
        ]}
      />
    </Card>
  );
}
