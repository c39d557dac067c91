import { pino } from "pino";
import { vi } from "vitest";
import { Role } from "../../../../client/index.js";
import { ProviderChecks } from "../../../../server/features/sso/checks.js";
import { sql } from "../../../../server/platform/db/sql.js";
import type { OidcSettings } from "../../../../server/platform/settings.js";
import { newLab } from "../../../support/fixtures.js";
import { IdentityProvider, PUBLIC_URL } from "../../../support/identity-provider.js";
import { newRig } from "../../../support/protocol.js";

/** A server with single sign-on. Its provider knows Ana, whose group makes her an operator of staging. */
export async function newSsoRig({ provider: changes = {}, oidc = {} as Partial<OidcSettings> } = {}) {
  const provider = await IdentityProvider.start(newLab(), changes);
  provider.accounts.set("1", { preferred_username: "ana", email: "ana@example.com", groups: ["acme:dev"] });
  const settings = { ...provider.settings, ...oidc };
  const rig = await newRig({ publicUrl: PUBLIC_URL, oidc: settings });
  await rig.admin.people.createTeam({ name: "dev", groups: ["acme:dev"] });
  const place = { case: "workspace" as const, value: "staging" };
  await rig.admin.people.createGrant({ team: "dev", role: Role.OPERATOR, place });

  const logLines: string[] = [];
  const log = pino({ base: undefined }, { write: (line) => void logLines.push(line) });
  const newReplica = (other = settings) => new ProviderChecks({ ...rig.context, log }, other);
  const checks = newReplica();
  const signIn = (subject = "1") => provider.signIn(rig.url, subject);

  const [now, skipped] = [performance.now.bind(performance), { ms: 0 }];
  vi.spyOn(performance, "now").mockImplementation(() => now() + skipped.ms);

  /** Lets that much time pass for every person's checks and confirmation, and for what the server has cached. */
  async function passTime(seconds: number) {
    skipped.ms += Math.min(seconds, 61) * 1000;
    await rig.db.rows(sql`update refresh_tokens set check_at = check_at - ${seconds} * interval '1 s'`);
    await rig.db.rows(sql`update people set confirmed_until = confirmed_until - ${seconds} * interval '1 s'`);
  }

  return {
    rig,
    provider,
    logLines,
    newReplica,
    signIn,
    passTime,
    async checkAfter(seconds: number) {
      await passTime(seconds);
      return checks.checkOnce();
    },
    /** Signs in, and logs in the command line from that session. */
    async logIn(subject = "1") {
      const session = await signIn(subject);
      const { userCode, deviceCode } = await rig.admin.tokens.startDeviceLogin({});
      await session.call("AnswerDeviceLogin", { userCode, allow: "ROLE_ADMIN" });
      const { secret } = await rig.admin.tokens.finishLogin({ proof: { case: "deviceCode", value: deviceCode } });
      return { session, secret, whoAmI: () => rig.clientFor(secret).tokens.whoAmI({}) };
    },
    async listAudit(search: string) {
      const { entries } = await rig.admin.audit.listAuditEntries({ search });
      return entries.map(({ actor, action, detail }) => `${actor} ${action} ${detail}`.trim()).reverse();
    },
  };
}
