import { type AllocationId, allocationKey } from "../../model/ids.js";
import { MiB } from "../../model/units.js";
import type { Finish, LogUpload, Receipt, Start } from "../../proto/gen/muster/v1/agent_service_pb.js";
import { monotonicMs } from "../supervisor/protocol.js";
import { Batcher } from "./batcher.js";
import type { Calls } from "./calls.js";
import type { Session } from "./session.js";

export interface Started {
  answer: Start["answer"];
  /** On the monotonic clock. */
  leaseEnd: number;
}

interface Mailbox {
  uploads: Batcher<LogUpload, Receipt>;
  finishes: Batcher<Finish, Receipt>;
}

// One upload of the largest size, or many small ones, stays under the 1 MiB that proxies allow by default.
const BATCH_BYTES = MiB - 64 * 1024;
const RECORD_OVERHEAD_BYTES = 24;
// Short jobs that were started together end within about this time.
const YOUNG_MS = 40;
const FEWEST_WORTH_A_CALL = 8;

/** Carries the calls that attempts make, in batches. */
export class Courier {
  readonly #starts: Batcher<AllocationId, Started>;
  /** When each young attempt that has not finished was asked for. */
  readonly #askedAt = new Map<string, number>();
  readonly #mailboxes = new Map<string, Mailbox>();

  constructor(
    session: Session,
    private readonly calls: Calls,
    private readonly slots: number,
  ) {
    const start = (allocations: AllocationId[]) =>
      session.call(
        async (client, number, options) => {
          const sentAt = monotonicMs();
          const { starts, timing } = await client.startJobs({ session: number, allocations }, options);
          calls.follow(timing);
          return starts.map(({ answer }) => ({ answer, leaseEnd: sentAt + calls.leaseMs }));
        },
        { bulky: true },
      );
    this.#starts = new Batcher(start, { items: 64 });
  }

  start({ jobId, number }: AllocationId): Promise<Started> {
    this.#askedAt.set(allocationKey({ jobId, number }), performance.now());
    return this.#starts.add({ jobId, number });
  }

  /** `secret` is that of the identity under which the attempt started. */
  upload(secret: string, upload: LogUpload): Promise<Receipt> {
    return this.#mailbox(secret).uploads.add(upload);
  }

  finish(secret: string, finish: Finish): Promise<Receipt> {
    if (finish.upload?.allocation) this.#askedAt.delete(allocationKey(finish.upload.allocation));
    return this.#mailbox(secret).finishes.add(finish);
  }

  /**
   * Each call sets off a scheduling pass, an order and a start, so results wait for those of other young attempts. On a
   * large agent, one half of the slots runs while the other is on its way. A job by itself waits for nothing.
   */
  #expectsMore(finishes: number): boolean {
    for (const [key, at] of this.#askedAt) if (performance.now() - at > YOUNG_MS) this.#askedAt.delete(key);
    return this.#askedAt.size > 0 && finishes < Math.max(this.slots / 2, FEWEST_WORTH_A_CALL);
  }

  #mailbox(secret: string): Mailbox {
    // No refusal makes it right to give up on a result: the next registration may well cure it.
    const policy = { secret, bulky: true, retryOn: () => true };
    const limits = { items: 250, bytes: BATCH_BYTES };
    const mailbox = this.#mailboxes.get(secret) ?? {
      uploads: new Batcher<LogUpload, Receipt>(
        async (uploads) =>
          (await this.calls.make((client, options) => client.appendLogs({ uploads }, options), policy)).receipts,
        { ...limits, sizeOf },
      ),
      finishes: new Batcher<Finish, Receipt>(
        async (finishes) =>
          (await this.calls.make((client, options) => client.finishJobs({ finishes }, options), policy)).receipts,
        {
          ...limits,
          sizeOf: ({ upload }) => sizeOf(upload),
          linger: { ms: YOUNG_MS, isWorthIt: (count) => this.#expectsMore(count) },
        },
      ),
    };
    this.#mailboxes.set(secret, mailbox);
    return mailbox;
  }
}

function sizeOf(upload: LogUpload | undefined): number {
  const sizes = upload?.records.map(({ content }) => (content.case === "data" ? content.value.length : 0)) ?? [];
  return sizes.reduce((sum, size) => sum + size + RECORD_OVERHEAD_BYTES, 0);
}
