// How a kind of job plugs into the core. model/spec/kinds.ts has what clients and agents must know about it too.
import type { Ending } from "../../../model/endings.js";
import type { Labels } from "../../../model/resources.js";
import type { RoleName } from "../../../model/roles.js";
import { getKindName } from "../../../model/spec/kinds.js";
import type { KindName } from "../../../model/spec/rules.js";
import type { Outcome } from "../../../proto/gen/muster/v1/agent_service_pb.js";
import type { JobSpec } from "../../../proto/gen/muster/v1/job_pb.js";
import type { User } from "../../base/access/callers.js";
import type { Trust } from "../../base/access/trust.js";
import type { Queries, Transaction } from "../../platform/db/database.js";
import type { Context } from "./context.js";

/** A job that has passed the checks that all kinds share, and sets only fields that its kind takes. */
export interface SubmittedJob {
  id: string;
  /** The spec as it was requested. The core fills in the defaults only after the kind has seen it. */
  spec: JobSpec;
  /** For a retry: the ID of the original job. */
  retriedId?: string;
  /** The job is only being checked, and a schedule will submit it later. */
  isTemplate?: boolean;
}

export interface Admitted {
  spec: JobSpec;
  /** The job is trusted no further than this, whoever submits it. */
  trustLimit?: Trust;
  /** Runs once the job is stored, and never for a preview. */
  onStored?(): Promise<void>;
}

/** What a kind adds to the life of its jobs. A method that gets a transaction runs in that of the job's transition. */
export interface JobKind {
  /** The least role that may submit such a job. The core checks it after `admit`, which settles the job's place. */
  role: RoleName;
  /** Names the submission in the refusal of a lesser role, as in "running a command". */
  action: string;
  /** Whether its specs, inputs and logs are stored encrypted. */
  sealed: boolean;
  /**
   * Whether its jobs may be claimed ahead. For that, `beforeStart` must leave nothing to undo, and an attempt must not
   * need its grant again once it is launched.
   */
  claimable: boolean;
  /** Refuses a job, or completes its spec. */
  admit(context: Context, tx: Transaction, user: User, job: SubmittedJob): Promise<Admitted>;
  /** Removes from a stored spec what `admit` added, so that a retry or a schedule can submit it again. */
  toRequest(spec: JobSpec): JobSpec;
  /** Runs before each attempt. Returns why the job is to be canceled instead, if it is. */
  beforeStart(
    context: Context,
    tx: Transaction,
    id: string,
    spec: JobSpec,
    agentLabels: Labels,
  ): Promise<string | undefined>;
  /** Runs when an agent asks again for an attempt that it has not launched. Returns why to stop that attempt, if so. */
  beforeRepeatedStart(tx: Transaction, id: string): Promise<string | undefined>;
  /** Lists values to mask in the job's output, besides those of its secrets. The job itself does not get them. */
  listMasked(context: Context, tx: Transaction, spec: JobSpec): Promise<Uint8Array[]>;
  /** Runs when an attempt has ended before its last step. Returns true if another agent is to try in its place. */
  undoStart(tx: Transaction, id: string): Promise<boolean>;
  /** Whether a user who is less than an operator there may cancel the job. */
  mayCancel(tx: Transaction, user: User, id: string): Promise<boolean>;
  /** Runs when the job reaches a final state. There is an outcome only if its agent's report is what ended it. */
  onEnded(tx: Transaction, id: string, ending: Pick<Ending, "state" | "reason">, outcome: Outcome | undefined): void;
  /** Runs when the agent of a job that was declared lost reports its end after all. */
  onLateReport(tx: Transaction, id: string, ending: Ending, outcome: Outcome): void;
  /** Lists those of these ended jobs that must not be deleted yet, each with the reason. */
  listUses(db: Queries, ids: string[]): Promise<{ id: string; use: string }[]>;
  /** Reads the facts for a webhook that must not be stored in clear with its event. It is called at each delivery. */
  readSealedFacts(context: Context, id: string): Promise<object>;
}

/** It does not compile while a case of `JobSpec.kind` has no entry. */
export type Kinds = Record<KindName, JobKind>;

export function getKind({ kinds }: { kinds: Kinds }, spec: JobSpec): JobKind {
  return kinds[getKindName(spec)];
}

/** Takes the name as a row has it. It is undefined for a row whose job has been deleted. */
export function isSealedKind({ kinds }: { kinds: Kinds }, kind: string | undefined): boolean {
  return kinds[kind as KindName]?.sealed === true;
}
