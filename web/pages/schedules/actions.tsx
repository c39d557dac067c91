import { Play } from "lucide-preact";
import type { Schedule } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Action } from "../../components/action.js";
import { Checkbox, Field } from "../../components/form.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { readText } from "../../data/form-values.js";
import { hasRoleInPool, hasRoleThroughout } from "../../data/rights.js";
import { readSpec, SpecFields } from "../jobs/spec-fields.js";
import { HandOver } from "./hand-over.js";

type Timing = Pick<Schedule, "cron" | "timezone" | "allowOverlap">;

export function ScheduleActions({ schedule, inRow }: { schedule: Schedule; inRow?: boolean }) {
  const { go } = useAddress();
  const { name, paused } = schedule;
  const subject = inRow ? name : undefined;
  const { schedules } = client;
  if (!hasRoleThroughout("operator", schedule)) return null;
  return (
    <>
      <Action
        label={inRow ? "Run" : "Run now"}
        subject={subject}
        icon={inRow ? undefined : Play}
        confirmation={{
          title: `Run schedule ${name} now?`,
          body: <p>Its jobs are submitted in your name. The time of its next tick stays as it is.</p>,
          verb: "Run the schedule",
          run: async () => go(`pipelines/${(await schedules.runSchedule({ name })).pipeline?.id}`),
        }}
      />
      {!inRow && <EditActions schedule={schedule} />}
      {!inRow && <HandOver schedule={schedule} />}
      <Action
        label={paused ? "Resume" : "Pause"}
        subject={subject}
        run={() => (paused ? schedules.resumeSchedule({ name }) : schedules.pauseSchedule({ name }))}
      />
      <Action
        label="Delete"
        subject={subject}
        confirmation={{
          title: `Delete schedule ${name}?`,
          body: <p>It submits nothing more. The jobs that it has submitted go on.</p>,
          verb: "Delete the schedule",
          isDangerous: true,
          run: () => schedules.deleteSchedule({ name }).then(() => inRow || go("schedules")),
        }}
      />
    </>
  );
}

function EditActions({ schedule }: { schedule: Schedule }) {
  const { name, jobs, pools } = schedule;
  const saveTiming = (form: FormData) => {
    const given = readTiming(form);
    // A field that was not edited must not undo what someone else has changed since the dialog opened.
    const ifEdited = <Key extends keyof Timing>(key: Key) => (given[key] === schedule[key] ? undefined : given[key]);
    return client.schedules.updateSchedule({
      name,
      cron: ifEdited("cron"),
      timezone: ifEdited("timezone"),
      allowOverlap: ifEdited("allowOverlap"),
    });
  };
  const newJob = (
    <>
      <p>
        This takes the place of {jobs.length > 1 ? `all its ${jobs.length} jobs` : "its job"}, with every option and
        input. From then on, the schedule submits as you.
      </p>
      <SpecFields pool={pools[0]} />
    </>
  );
  return (
    <>
      <Action
        label="Change times"
        confirmation={{
          title: `Change the times of ${name}`,
          body: <TimingFields initial={schedule} />,
          verb: "Save",
          run: saveTiming,
        }}
      />
      {hasRoleInPool("operator") && (
        <Action
          label="Replace jobs"
          confirmation={{
            title: `Replace the jobs of ${name}`,
            body: newJob,
            verb: "Replace the jobs",
            run: (form) => client.schedules.updateSchedule({ name, jobs: [readSpec(form)] }),
          }}
        />
      )}
    </>
  );
}

export function TimingFields({ initial }: { initial?: Timing }) {
  const timezone = initial?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone;
  return (
    <>
      <div class="fields">
        <Field
          label="Cron expression"
          name="cron"
          initial={initial?.cron}
          required
          mono
          placeholder="0 3 * * *"
          hint="Or a word such as @daily."
        />
        <Field label="Time zone" name="timezone" initial={timezone} />
      </div>
      <Checkbox name="overlap" on={initial?.allowOverlap}>
        Fire even while the jobs of an earlier tick are live
      </Checkbox>
    </>
  );
}

export function readTiming(form: FormData): Timing {
  return { cron: readText(form, "cron"), timezone: readText(form, "timezone"), allowOverlap: form.has("overlap") };
}
