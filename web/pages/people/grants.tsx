import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { describeReach, findPatternProblem, matchesPattern } from "../../../model/rights.js";
import { ROLES, type RoleName, toRole, toRoleName } from "../../../model/roles.js";
import { toGrantedRight } from "../../../model/teams.js";
import { truncate } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import type { TeamGrant } from "../../../proto/gen/muster/v1/people_service_pb.js";
import { Action } from "../../components/action.js";
import { Badge } from "../../components/badge.js";
import { Field } from "../../components/form.js";
import { keepAnAdmin } from "../../components/last-admin.js";
import { Notice } from "../../components/notice.js";
import { PoolField } from "../../components/pool-field.js";
import { describeRight, ROLE_LABELS } from "../../components/rights.js";
import { NameCell, Table } from "../../components/table.js";
import { Time } from "../../components/time.js";
import { buildLink } from "../../data/address.js";
import { client } from "../../data/client.js";
import { blameField } from "../../data/field-error.js";
import { readText } from "../../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../../data/live.js";

const PLACES: [string, string][] = [
  ["workspace", "Workspaces, by name or pattern"],
  ["pool", "A pool, with its workspaces"],
  ["everyPool", "Every pool"],
];

const MAX_MATCHES_LENGTH = 200;

export function GrantTable(props: { grants: TeamGrant[]; empty: ComponentChildren; mayRevoke?: boolean }) {
  const workspaces = useWorkspaceNames();
  return (
    <Table
      rows={props.grants}
      getKey={({ id }) => id}
      empty={props.empty}
      columns={[
        {
          title: "Team",
          kind: "main",
          cell: ({ team }) => <NameCell name={team} link={buildLink("teams", { q: team })} />,
        },
        { title: "Role", cell: ({ role }) => toRoleName(role) },
        { title: "On", kind: "text", cell: (grant) => <Reach grant={grant} workspaces={workspaces} /> },
        { title: "Granted by", cell: ({ createdBy }) => createdBy },
        { title: "Granted", cell: ({ createdAt }) => <Time at={createdAt} /> },
        props.mayRevoke === true && { title: "Actions", kind: "actions", cell: (grant) => <Revoke grant={grant} /> },
      ]}
    />
  );
}

function Reach({ grant, workspaces }: { grant: TeamGrant; workspaces: string[] | undefined }) {
  const { place } = grant;
  const isIdle = place.case === "workspace" && workspaces?.every((name) => !matchesPattern(place.value, name));
  return (
    <span class="row">
      {describeReach(toGrantedRight(grant))} {isIdle && <Badge label="Matches none yet" tone="warn" />}
    </span>
  );
}

function useWorkspaceNames(): string[] | undefined {
  const { data } = useLive((call) => client.terraform.listWorkspaces({}, call), [], SLOW_POLL_MS);
  return data?.workspaces.map(({ name }) => name);
}

function Revoke({ grant }: { grant: TeamGrant }) {
  const { id, team } = grant;
  const right = describeRight(toGrantedRight(grant));
  return (
    <Action
      label="Revoke"
      subject={`${right} from ${team}`}
      confirmation={{
        title: `Revoke this grant of ${team}?`,
        body: <p>Its people, with their tokens and schedules, at once lose the role {right}.</p>,
        verb: "Revoke the grant",
        isDangerous: true,
        run: () => keepAnAdmin("person", (force) => client.people.revokeGrant({ id, force })),
      }}
    />
  );
}

export function CreateGrant({ team }: { team: string }) {
  function run(form: FormData) {
    const kind = readText(form, "place");
    const place =
      kind === "pool" || kind === "workspace"
        ? ({ case: kind, value: readText(form, kind) } as const)
        : ({ case: "everyPool", value: true } as const);
    const role = toRole(readText(form, "role") as RoleName);
    return blameField(client.people.createGrant({ team, role, place }));
  }
  return (
    <Action
      label="Grant a role"
      subject={`to ${team}`}
      confirmation={{ title: `Grant a role to ${team}`, body: <GrantFields />, verb: "Grant the role", run }}
    />
  );
}

function GrantFields() {
  const [place, setPlace] = useState("workspace");
  return (
    <>
      <Field label="Role" name="role" options={ROLES.map((role) => [role, ROLE_LABELS[role]])} />
      <Field label="On" name="place" options={PLACES} onValue={setPlace} />
      {place === "workspace" && <PatternField />}
      {place === "pool" && <PoolField needs="admin" />}
      {place === "everyPool" && (
        <Notice tone="warn">This includes pools yet to come. An admin of every pool also manages people.</Notice>
      )}
    </>
  );
}

/** Shows what the pattern matches while it is typed, so that one which is too wide is seen before it is granted. */
function PatternField() {
  const [pattern, setPattern] = useState("");
  const matches = useWorkspaceNames()?.filter((name) => matchesPattern(pattern, name));
  return (
    <Field
      label="Workspaces"
      name="workspace"
      required
      mono
      placeholder="staging-*"
      hint={matches && !findPatternProblem(pattern) ? describeMatches(matches) : "A name, with * for any text."}
      onValue={(text) => setPattern(text.trim())}
    />
  );
}

function describeMatches(names: string[]): string {
  if (names.length === 0) return "It matches no workspace yet.";
  return `It matches ${counted(names.length, "workspace")} now: ${truncate(names.join(", "), MAX_MATCHES_LENGTH)}`;
}
