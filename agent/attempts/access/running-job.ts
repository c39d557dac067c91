import { setMaxListeners } from "node:events";
import { toAllocationKey } from "../../../model/ids.js";
import { parseProbe } from "../../../model/probes.js";
import { pause } from "../../../model/waiting.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { Executor, PortAddress, PortLocator } from "../../executors/common/executor.js";
import { appendJournal, type NetworkConfig, readJournalWithRetries } from "../../supervisor/common/journal.js";
import type { AttemptServices, OwnedAllocation } from "../services/services.js";
import { startAttachSession, startExecSession } from "./exec-session.js";
import type { ExecRequest, ExecSession, JobAccess } from "./job-access.js";
import { MachinePorts, PortTakenError } from "./machine-ports.js";
import { runProbe } from "./probe.js";

const FAILING_INTERVAL_MS = 250;
const PASSING_INTERVAL_MS = 2000;
const FAILURES_TO_UNREADY = 3;

export function toNetworkConfig({ ports, ready }: JobSpec): NetworkConfig | undefined {
  return ports.length > 0 || ready ? { ports, probe: ready } : undefined;
}

/** An attempt's ports, `exec` and readiness, for as long as the supervisor holds the attempt. */
export class RunningJob implements JobAccess {
  isReady = false;
  readonly closed: AbortSignal;
  readonly #key: string;
  readonly #ports: PortLocator;
  readonly #machinePorts: MachinePorts;
  #reportedConflict: string | undefined;

  constructor(
    allocation: OwnedAllocation,
    executor: Executor,
    private readonly network: NetworkConfig | undefined,
    private readonly services: AttemptServices,
  ) {
    this.#key = toAllocationKey(allocation);
    this.#ports = executor.createPortLocator(allocation);
    this.#machinePorts = new MachinePorts(this.#key, network?.earlierSockets ?? [], () => services.supervisor.held);
    const closing = new AbortController();
    this.closed = closing.signal;
    // Every open tunnel adds a listener, so Node's warning about too many does not apply.
    setMaxListeners(0, this.closed);
    void services.supervisor.released(this.#key).then(() => closing.abort());
  }

  async findAddress(port: number): Promise<PortAddress> {
    if (!this.network?.ports.includes(port))
      throw new Error(`the job did not declare port ${port}; run it with --port ${port}`);
    return this.#locate(port);
  }

  exec(request: ExecRequest): Promise<ExecSession> {
    return startExecSession(this.services.supervisor, this.#key, request, this.closed);
  }

  attach(terminal: ExecRequest["terminal"], gone: AbortSignal): Promise<ExecSession> {
    return startAttachSession(this.services.supervisor, this.#key, terminal, this.closed, gone);
  }

  /** Runs the readiness probe from when the job is up until it ends, and keeps `isReady` current. */
  async watch(probe: string, onChange: () => void): Promise<void> {
    const signal = this.closed;
    const setReady = (isReady: boolean) => {
      if (isReady === this.isReady) return;
      this.isReady = isReady;
      onChange();
      try {
        appendJournal(this.#key, { ready: isReady });
      } catch {
        // An agent that adopts the job corrects a stale value with its own probe.
      }
    };
    while (!signal.aborted && !(await readJournalWithRetries(this.#key)).up) await pause(FAILING_INTERVAL_MS, signal);
    for (let failures = 0; !signal.aborted; ) {
      failures = (await this.#runProbe(probe)) ? 0 : failures + 1;
      setReady(failures === 0 || (this.isReady && failures < FAILURES_TO_UNREADY));
      await pause(failures === 0 ? PASSING_INTERVAL_MS : FAILING_INTERVAL_MS, signal);
    }
    this.isReady = false;
    onChange();
  }

  async #runProbe(probe: string): Promise<boolean> {
    try {
      const parsed = parseProbe(probe);
      return await runProbe(parsed, await this.#locate(parsed.port));
    } catch (error) {
      if (error instanceof PortTakenError && error.message !== this.#reportedConflict) {
        this.#reportedConflict = error.message;
        this.services.supervisor.send({ type: "note", key: this.#key, text: `not ready: ${error.message}` });
      }
      return false;
    }
  }

  async #locate(port: number): Promise<PortAddress> {
    const address = await this.#ports.locate(port);
    return address === "machine" ? this.#machinePorts.locate(port) : address;
  }
}
