import type { Database } from "./database.js";
import { interval, sql } from "./sql.js";

/** A stretch of the database's time in which a server was up without a break, and could have heard any agent. */
export interface Listening {
  since: Date;
  until: Date;
}

const LEASE_MS = 5000;

/** Which replica runs the scheduler and the sweeps. It only saves work: two leaders at once do no harm. */
export class Leadership {
  /** Set while this replica leads. */
  listening: Listening | undefined;

  /** `holder` stays the same across a restart, so that a killed server need not wait for its own lease. */
  constructor(
    private readonly db: Database,
    private readonly holder: string,
    private readonly renewEveryMs: number,
  ) {}

  async renew(): Promise<void> {
    // This runs every second on every replica, which makes it the first to notice a database that has gone silent.
    const watchdog = setTimeout(() => this.db.dropConnections(), LEASE_MS);
    try {
      [this.listening] = await this.db.rows<Listening>(sql`
        update leadership
        set holder = ${this.holder},
          renewed_at = now(),
          listening_since = case
            when renewed_at between now() - ${interval(3 * this.renewEveryMs)} and now() then listening_since
            else now()
          end
        where holder is null or holder = ${this.holder}
          or renewed_at not between now() - ${interval(LEASE_MS)} and now() + ${interval(LEASE_MS)}
        returning listening_since as since, renewed_at as until`);
    } catch (error) {
      this.listening = undefined;
      throw error;
    } finally {
      clearTimeout(watchdog);
    }
  }

  async resign(): Promise<void> {
    this.listening = undefined;
    await this.db.rows(sql`update leadership set holder = null where holder = ${this.holder}`);
  }
}
