import { auditServer } from "../../base/audit/audit.js";
import type { Transaction } from "../../platform/db/database.js";
import { markConfirmed, markUnconfirmed, type PersonRow } from "./store.js";

/** Records that the provider vouches for a person, with these groups. The caller has locked their row. */
export function confirmPerson(tx: Transaction, person: PersonRow, groups: string[]): void {
  markConfirmed(tx, person.id, groups);
  const changes = Object.entries({
    joined: groups.filter((group) => !person.groups.includes(group)),
    left: person.groups.filter((group) => !groups.includes(group)),
  });
  const detail = changes.flatMap(([verb, names]) => (names.length > 0 ? `${verb} ${names.join(", ")}` : [])).join("; ");
  if (detail) auditServer(tx, { action: "person.groups", subject: person.name, detail });
  if (!person.isConfirmed) auditServer(tx, { action: "person.resume", subject: person.name });
}

/** Takes a person's rights away until the provider vouches for them again. */
export function suspendPerson(tx: Transaction, person: PersonRow, cause: string): void {
  markUnconfirmed(tx, person.id);
  const detail = `the identity provider refused: ${cause}`;
  if (person.isConfirmed) auditServer(tx, { action: "person.suspend", subject: person.name, detail });
}
