import { parseProbe } from "../../model/probes.js";
import { pause } from "../../model/waiting.js";
import type { JobSpec } from "../../proto/gen/muster/v1/job_pb.js";
import { type Reach, readJournalPatiently } from "../supervisor/journal.js";
import type { Entrance, ExecRequest, Guest } from "./entrance.js";
import { startGuest } from "./guest.js";
import { type Address, passes } from "./probe.js";
import type { Workshop } from "./workshop.js";

const LOOPBACK = ["127.0.0.1", "::1"];
const WHILE_FAILING_MS = 250;
const WHILE_PASSING_MS = 2000;
const FAILURES_TO_UNREADY = 3;

export function reachOf({ ports, ready }: JobSpec): Reach | undefined {
  return ports.length > 0 || ready ? { ports, probe: ready } : undefined;
}

/** An attempt as it is seen from outside, while the supervisor holds it. */
export class Presence implements Entrance {
  isReady = false;
  readonly closed: Promise<void>;
  readonly #over = new AbortController();

  constructor(
    private readonly key: string,
    private readonly reach: Reach | undefined,
    private readonly workshop: Workshop,
  ) {
    this.closed = workshop.supervisor.released(key).then(() => this.#over.abort());
  }

  async addressOf(port: number): Promise<Address> {
    if (!this.reach?.ports.includes(port))
      throw new Error(`the job did not declare port ${port}; run it with --port ${port}`);
    return this.#locate(port);
  }

  exec(request: ExecRequest): Promise<Guest> {
    return startGuest(this.workshop.supervisor, this.key, request);
  }

  /** Keeps `isReady` true to the probe, from when the job is up until its end. */
  async watch(probe: string, onChange: () => void): Promise<void> {
    const { signal } = this.#over;
    const settle = (isReady: boolean) => {
      if (isReady === this.isReady) return;
      this.isReady = isReady;
      onChange();
    };
    while (!signal.aborted && !(await readJournalPatiently(this.key)).up) await pause(WHILE_FAILING_MS, signal);
    for (let failures = 0; !signal.aborted; ) {
      failures = (await this.#passes(probe).catch(() => false)) ? 0 : failures + 1;
      settle(failures === 0 || (this.isReady && failures < FAILURES_TO_UNREADY));
      await pause(failures === 0 ? WHILE_PASSING_MS : WHILE_FAILING_MS, signal);
    }
    settle(false);
  }

  async #passes(probe: string): Promise<boolean> {
    const parsed = parseProbe(probe);
    return passes(parsed, await this.#locate(parsed.port));
  }

  async #locate(port: number): Promise<Address> {
    return { hosts: LOOPBACK, port };
  }
}
