import { create } from "@bufbuild/protobuf";
import { refusal } from "../../../model/refusal.js";
import { quoted } from "../../../model/text.js";
import {
  type DisablePersonRequest,
  type Person,
  PersonSchema,
} from "../../../proto/gen/muster/v1/people_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { changeKeepingAnAdmin } from "../../base/access/last-admin.js";
import { audit } from "../../base/audit/audit.js";
import { type Database, only, type Queries } from "../../platform/db/database.js";
import { toTimestamp } from "../../platform/db/timestamps.js";
import { describeToken } from "../admin/tokens.js";
import { selectRulesCreatedBy, stopRules } from "../federation/store.js";
import { describeSchedule } from "../schedules/describe.js";
import { selectSchedulesOfUser } from "../schedules/store.js";
import { selectStoppedWebhookIds, stopWebhooksOfUsers } from "../webhooks/store.js";
import * as store from "./person-store.js";

/** As many as one call can cancel. */
const MAX_LISTED_JOBS = 10_000;

export async function listPeople(db: Queries): Promise<Person[]> {
  return (await store.selectPeople(db)).map(describePerson);
}

/**
 * Revokes all of a person's tokens, on which their sessions, streams and tunnels depend, and stops the trust rules and
 * webhooks through which they could still reach in. It returns what they leave behind, also when it is repeated. Their
 * jobs go on, since others may depend on them, and a killed apply does harm.
 */
export async function disablePerson(db: Database, user: User, { name, force }: DisablePersonRequest) {
  const person = await changeKeepingAnAdmin(db, force, async (tx) => {
    const found = await findPerson(tx, name);
    if (found.disabledAt) return found;
    const disabled = await store.markDisabled(tx, found.id);
    const ruleIds = (await selectRulesCreatedBy(tx, found.id)).map(({ id }) => id);
    stopRules(tx, ruleIds);
    stopWebhooksOfUsers(tx, [found.id, ...ruleIds], `${name}, who set it up, has been disabled`);
    audit(tx, user, { action: "person.disable", subject: name });
    return disabled;
  });
  const rules = await selectRulesCreatedBy(db, person.id);
  const [schedules, poolTokens, webhookIds, liveJobIds] = await Promise.all([
    selectSchedulesOfUser(db, person.id),
    store.selectPoolTokensCreatedBy(db, person.id),
    selectStoppedWebhookIds(db, [person.id, ...rules.map(({ id }) => id)]),
    store.selectLiveJobIds(db, person.id, MAX_LISTED_JOBS),
  ]);
  return {
    person: describePerson(person),
    schedules: schedules.map(describeSchedule),
    poolTokens: poolTokens.map(describeToken),
    trustRules: rules.filter(({ isStopped }) => isStopped).map((rule) => rule.name),
    webhookIds,
    liveJobIds,
  };
}

export function enablePerson(db: Database, user: User, name: string): Promise<Person> {
  return db.transaction(async (tx) => {
    const { id, disabledAt } = await findPerson(tx, name);
    if (disabledAt) audit(tx, user, { action: "person.enable", subject: name });
    return describePerson(await store.markEnabled(tx, id));
  });
}

export async function findPerson(db: Queries, name: string): Promise<store.PersonRow> {
  return only(await findPeople(db, [name]));
}

export async function findPeople(db: Queries, names: string[]): Promise<store.PersonRow[]> {
  const people = await store.selectPeopleNamed(db, names);
  const found = new Set(people.map(({ name }) => name));
  const missing = names.find((name) => !found.has(name));
  if (missing === undefined) return people;
  // An e-mail address identifies nobody, since a provider may let people choose theirs, so it only serves as a hint.
  const similar = await store.selectNamesResembling(db, missing);
  const hint = similar.length > 0 ? `did you mean ${similar.join(" or ")}?` : "see: muster user list";
  throw refusal("not_found", `nobody named ${quoted(missing)} has signed in yet; ${hint}`);
}

function describePerson({ createdAt, signedInAt, confirmedUntil, disabledAt, ...row }: store.PersonRow): Person {
  return create(PersonSchema, {
    ...row,
    createdAt: toTimestamp(createdAt),
    signedInAt: toTimestamp(signedInAt),
    confirmedUntil: toTimestamp(confirmedUntil),
    disabledAt: toTimestamp(disabledAt),
  });
}
