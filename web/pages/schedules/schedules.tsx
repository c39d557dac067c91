import { CalendarClock, Plus } from "lucide-preact";
import { printable } from "../../../model/text.js";
import { type Schedule, TickOutcome } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Action } from "../../components/action.js";
import { Empty } from "../../components/empty.js";
import { Field } from "../../components/form.js";
import { Card, Loaded, Page } from "../../components/page.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { client } from "../../data/client.js";
import { readText } from "../../data/form-values.js";
import { useLive } from "../../data/live.js";
import { hasRoleAnywhere, hasRoleInPool } from "../../data/rights.js";
import { readSpec, SpecFields } from "../jobs/spec-fields.js";
import { readTiming, ScheduleActions, TimingFields } from "./actions.js";
import { ScheduleBadge, TickResult } from "./status.js";

export function SchedulesPage() {
  const live = useLive((call) => client.schedules.listSchedules({}, call), []);
  const mayCreate = hasRoleInPool("operator");
  return (
    <Page title="Schedules" about="Jobs that are submitted at set times." actions={mayCreate && <CreateSchedule />}>
      <Card flush>
        <Loaded live={live}>
          {({ schedules }) => (
            <Table
              rows={schedules}
              getKey={({ id }) => id}
              empty={
                <Empty title="No schedules yet" icon={CalendarClock}>
                  {describeNextStep()}
                </Empty>
              }
              columns={[
                {
                  title: "Schedule",
                  kind: "main",
                  cell: (schedule) => (
                    <NameCell name={schedule.name} link={`schedules/${schedule.name}`}>
                      {summarizeSchedule(schedule)}
                    </NameCell>
                  ),
                },
                { title: "Status", cell: (schedule) => <ScheduleBadge schedule={schedule} /> },
                { title: "Pools", cell: ({ pools }) => pools.join(", ") },
                { title: "By", cell: ({ createdBy }) => createdBy },
                { title: "Last tick", cell: (schedule) => <LastTick schedule={schedule} /> },
                { title: "Last result", cell: ({ lastResult }) => <TickResult tick={lastResult} /> },
                { title: "Next", cell: ({ nextTickAt }) => <Time at={nextTickAt} /> },
                hasRoleAnywhere("operator") && {
                  title: "Actions",
                  kind: "actions",
                  cell: (schedule) => (
                    <div class="row end">
                      <ScheduleActions schedule={schedule} inRow />
                    </div>
                  ),
                },
              ]}
            />
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function describeNextStep() {
  if (hasRoleInPool("operator")) return "Choose “New schedule” to run a command every night, or every minute.";
  if (hasRoleInPool("viewer")) return "Ask an operator for one to run a command every night, or every minute.";
  return "A schedule that checks one of your workspaces for drift appears here.";
}

function summarizeSchedule({ cron, timezone, obstacle, lastTick }: Schedule): string {
  return printable([cron, timezone, obstacle || lastTick?.reason].filter(Boolean).join(" · "));
}

function LastTick({ schedule: { lastTick } }: { schedule: Schedule }) {
  if (!lastTick) return <span class="muted">None yet</span>;
  return (
    <>
      {TickOutcome[lastTick.outcome]?.toLowerCase()} <Time at={lastTick.time} />
    </>
  );
}

function CreateSchedule() {
  const body = (
    <>
      <Field label="Schedule name" name="schedule" required placeholder="nightly-backup" />
      <TimingFields />
      <SpecFields />
    </>
  );
  const run = (form: FormData) =>
    client.schedules.createSchedule({
      name: readText(form, "schedule"),
      ...readTiming(form),
      jobs: [readSpec(form)],
    });
  return (
    <Action
      label="New schedule"
      icon={Plus}
      primary
      confirmation={{ title: "New schedule", body, verb: "Create the schedule", run }}
    />
  );
}
