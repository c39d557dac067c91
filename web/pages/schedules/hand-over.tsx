import { Fragment } from "preact";
import { includesRight } from "../../../model/rights.js";
import type { Person } from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { Schedule } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Action } from "../../components/action.js";
import { Field } from "../../components/form.js";
import { Loaded } from "../../components/page.js";
import { client } from "../../data/client.js";
import { type Directory, describePerson, isActive, listRights, useDirectory } from "../../data/directory.js";
import { blameField } from "../../data/field-error.js";
import { readRawText } from "../../data/form-values.js";
import { ownsServer } from "../../data/rights.js";
import { getCurrentUser } from "../../data/session.js";

/** Only an admin of every pool may name someone else. Any other operator can take a schedule over. */
export function HandOver({ schedule, inRow }: { schedule: Schedule; inRow?: boolean }) {
  const { name, createdBy } = schedule;
  const verb = ownsServer() ? "Hand over" : "Take over";
  const body = (
    <>
      <p>
        It submits as {createdBy} now. From its next tick it submits as {ownsServer() ? "its new owner" : "you"}, so
        check its jobs first.
      </p>
      {ownsServer() && <HeirField schedule={schedule} />}
    </>
  );
  const run = (form: FormData) =>
    blameField(client.people.handOverSchedule({ schedule: name, person: readRawText(form, "person") }));
  return (
    <Action
      label={verb}
      subject={inRow ? name : undefined}
      confirmation={{ title: `${verb} schedule ${name}`, body, verb: `${verb} the schedule`, run }}
    />
  );
}

function HeirField({ schedule }: { schedule: Schedule }) {
  return (
    <Loaded live={useDirectory()}>
      {(directory) => <Field label="New owner" name="person" options={listHeirs(directory, schedule)} />}
    </Loaded>
  );
}

/** The user, whom the empty name stands for, and then the others who could have made the schedule themselves. */
export function listHeirs(directory: Directory, { pools, workspace }: Schedule): [string, string][] {
  const user = getCurrentUser();
  const patterns = workspace ? [workspace] : [];
  const mayOwn = (person: Person) =>
    pools.every((pool) => includesRight(listRights(directory, person), { role: "operator", pool, patterns }));
  const others = directory.people.filter(({ name }) => !user?.membership || name !== user.name);
  const heirs = others.filter(isActive).filter(mayOwn);
  return [["", `You (${user?.name})`], ...heirs.map((heir): [string, string] => [heir.name, describePerson(heir)])];
}

export function ScheduleLinks({ names }: { names: string[] }) {
  return (
    <>
      {names.map((name, index) => (
        <Fragment key={name}>
          {index > 0 && ", "}
          <a href={`schedules/${name}`}>{name}</a>
        </Fragment>
      ))}
    </>
  );
}
