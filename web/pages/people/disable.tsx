import { getErrorMessage } from "../../../model/errors.js";
import { refusalOf } from "../../../model/refusal.js";
import { counted } from "../../../model/units.js";
import type { DisablePersonResponse, Person } from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { Schedule } from "../../../proto/gen/muster/v1/schedule_service_pb.js";
import { Action } from "../../components/action.js";
import { openConfirmation, openMessage } from "../../components/dialog.js";
import { Checkbox, Field } from "../../components/form.js";
import { keepAnAdmin } from "../../components/last-admin.js";
import { Notice } from "../../components/notice.js";
import { Loaded } from "../../components/page.js";
import { client } from "../../data/client.js";
import { useDirectory } from "../../data/directory.js";
import { FieldError } from "../../data/field-error.js";
import { readRawText } from "../../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";
import { getCurrentUser } from "../../data/session.js";
import { listHeirs } from "../schedules/hand-over.js";

/** No person's name is a space. */
const NO_HEIR = " ";

export function DisableOrEnable({ person: { name, disabledAt }, inRow }: { person: Person; inRow?: boolean }) {
  const subject = inRow ? name : undefined;
  if (disabledAt)
    return (
      <Action
        label="Enable"
        subject={subject}
        confirmation={{
          title: `Enable ${name}?`,
          body: <p>They can sign in again, with the rights of their teams. Their old tokens stay revoked.</p>,
          verb: "Enable the person",
          run: () => client.people.enablePerson({ name }),
        }}
      />
    );
  async function disable(force: boolean) {
    const leftovers = await client.people.disablePerson({ name, force });
    if (hasLeftovers(leftovers)) showLeftovers(name, leftovers);
  }
  return (
    <Action
      label="Disable"
      subject={subject}
      confirmation={{
        title: `Disable ${name}?`,
        body: <Consequences name={name} />,
        verb: "Disable the person",
        isDangerous: true,
        run: () => keepAnAdmin("person", disable),
      }}
    />
  );
}

function Consequences({ name }: { name: string }) {
  const { data } = useLive((call) => client.schedules.listSchedules({}, call), [], SLOW_POLL_MS);
  const schedules = data?.schedules.filter(({ person }) => person === name).map((schedule) => schedule.name) ?? [];
  const user = getCurrentUser();
  return (
    <>
      <p>
        Their sessions, tokens and tunnels end, and they cannot sign in. The trust rules and webhooks that they set up
        stop. The jobs that they have submitted go on.
      </p>
      {schedules.length > 0 && (
        <Notice tone="warn">These schedules stop, and you can hand them over next: {schedules.join(", ")}.</Notice>
      )}
      {user?.membership && user.name === name && (
        <Notice tone="warn">This is you. Only another admin can let you back in.</Notice>
      )}
    </>
  );
}

/** Disabling again is what lists these, so it first makes sure that nobody has just enabled them. */
export function ShowLeftovers({ name }: { name: string }) {
  async function run() {
    const { people } = await client.people.listPeople({});
    if (!people.some((person) => person.name === name && person.disabledAt))
      throw new Error(`${name} has been enabled`);
    const leftovers = await client.people.disablePerson({ name });
    if (hasLeftovers(leftovers)) showLeftovers(name, leftovers);
    else openMessage(`${name} is disabled`, <p>They have left nothing behind.</p>);
  }
  return <Action label="What they left" run={run} />;
}

function hasLeftovers({ schedules, liveJobIds, poolTokens, trustRules, webhookIds }: DisablePersonResponse): boolean {
  return [schedules, liveJobIds, poolTokens, trustRules, webhookIds].some((list) => list.length > 0);
}

function showLeftovers(name: string, leftovers: DisablePersonResponse): void {
  const { schedules, liveJobIds, poolTokens, trustRules, webhookIds } = leftovers;
  const title = `${name} is disabled`;
  const notice = (
    <>
      {poolTokens.length > 0 && (
        <Notice tone="warn">
          These <a href="tokens">pool tokens</a> take no new agents. Give their agents others, and revoke them:{" "}
          {poolTokens.map((token) => `${token.name} (${token.id})`).join(", ")}.
        </Notice>
      )}
      {trustRules.length > 0 && (
        <Notice tone="warn">
          These <a href="trust-rules">trust rules</a> have stopped, until you resume them: {trustRules.join(", ")}.
        </Notice>
      )}
      {webhookIds.length > 0 && (
        <Notice tone="warn">
          These <a href="webhooks">webhooks</a> have stopped, so replace them: {webhookIds.join(", ")}.
        </Notice>
      )}
    </>
  );
  if (schedules.length === 0 && liveJobIds.length === 0) {
    openMessage(title, notice);
    return;
  }
  const body = (
    <>
      <p>Choose what becomes of what they leave behind.</p>
      {schedules.length > 0 && <HeirFields schedules={schedules} />}
      {liveJobIds.length > 0 && (
        <Checkbox name="cancel">Cancel their {counted(liveJobIds.length, "unfinished job")}</Checkbox>
      )}
      {notice}
    </>
  );
  async function run(form: FormData) {
    // This comes first, so that a refused hand-over does not leave the jobs running.
    if (form.has("cancel")) await client.jobs.cancelJobs({ ids: liveJobIds });
    for (const { id } of schedules) if (form.has(id)) await handOver(id, readRawText(form, id));
  }
  openConfirmation({ title, body, verb: "Save", run });
}

function HeirFields({ schedules }: { schedules: Schedule[] }) {
  return (
    <Loaded live={useDirectory()}>
      {(directory) =>
        schedules.map((schedule) => (
          <Field
            key={schedule.id}
            label={`New owner of schedule ${schedule.name}`}
            name={schedule.id}
            options={[[NO_HEIR, "Nobody: it stays stopped"], ...listHeirs(directory, schedule)]}
          />
        ))
      }
    </Loaded>
  );
}

async function handOver(schedule: string, person: string): Promise<void> {
  if (person === NO_HEIR) return;
  try {
    await client.people.handOverSchedule({ schedule, person });
  } catch (cause) {
    throw refusalOf(cause) === "bad_token" ? cause : new FieldError(schedule, getErrorMessage(cause), { cause });
  }
}
