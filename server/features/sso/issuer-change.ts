import { auditServer } from "../../base/audit/audit.js";
import type { PlatformContext } from "../../platform/context.js";
import { markOtherIssuersUnconfirmed } from "./store.js";

// In a rolling restart, a replica with the earlier issuer runs on for a moment, and must not confirm its people again.
// If it is this replica that has been started wrongly, the others do confirm them after this time.
const HOLD_CHECKS_MS = 3 * 60_000;

/** Runs at start-up. This server cannot ask about the people of any issuer but its own, so they lose their rights. */
export async function suspendOtherIssuers({ db, log, settings }: PlatformContext): Promise<void> {
  const detail = "the server has started without their identity provider as its --oidc-issuer";
  const count = await db.transaction(async (tx) => {
    const names = await markOtherIssuersUnconfirmed(tx, settings.oidc?.issuer ?? "", HOLD_CHECKS_MS);
    for (const subject of names) auditServer(tx, { action: "person.suspend", subject, detail });
    return names.length;
  });
  if (count > 0) log.warn(`suspended ${count === 1 ? "a person" : `${count} people`}, since ${detail}`);
}
