import type { TunnelOrder } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { AgentCaller, User } from "../../base/access/callers.js";
import type { StorageContext } from "../../base/storage/context.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import type { Kinds } from "./kinds.js";
import type { JobMove } from "./move.js";
import type { CapacityForecast } from "./placement.js";

/** What the core works with. It reaches the layers above it only through `kinds`, `hooks` and `forecasts`. */
export interface Context extends StorageContext {
  readonly kinds: Kinds;
  readonly hooks: CoreHooks;
  /** By pool, the capacity that its machines could add. The machine loop refreshes it. */
  readonly forecasts: ReadonlyMap<string, CapacityForecast>;
  /** Whether a submission may allocate its own jobs. Otherwise nothing is allocated until a scheduling pass is made. */
  readonly allocatesAtSubmission: boolean;
}

/** A schedule that submits with its creator's token. Its access was checked when it was made. */
export interface Tick {
  kind: "tick";
  tokenId: string;
}

/** What features add to the core's work, whatever a job's kind. `main/context.ts` supplies them. */
export interface CoreHooks {
  /** Returns new jobs' specs, in order, with whatever may change later fixed. It runs outside any transaction. */
  pinSpecs(context: Context, submitter: User | Tick, specs: JobSpec[]): Promise<JobSpec[]>;
  /** Runs in the transaction of `moveJobs`, after the jobs' rows have changed. */
  onJobsMoved(tx: Transaction, moves: JobMove[]): void;
  /** Runs in the transaction that stores the pipelines' results. */
  onPipelinesEnded(tx: Transaction, ids: string[]): void;
  /** Runs once for each job or batch, when an approval has become all that it waits for. */
  onApprovalsDue(tx: Transaction, ids: string[]): void;
  /** The tunnels that wait for this agent to dial in. */
  listTunnelOrders(db: Queries, agent: AgentCaller): Promise<TunnelOrder[]>;
}
