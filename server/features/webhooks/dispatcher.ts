import { getErrorMessage } from "../../../model/errors.js";
import { LIMITS } from "../../../model/limits.js";
import { printable, truncate } from "../../../model/text.js";
import { counted } from "../../../model/units.js";
import { loadCipher } from "../../base/secrets/cipher.js";
import type { Context } from "../../core/state/context.js";
import { formatBody } from "./formats.js";
import { composeMessage } from "./message.js";
import { postWebhook } from "./post.js";
import { openReceiver } from "./receiver.js";
import { buildSignedHeaders } from "./signature.js";
import * as store from "./store.js";

const DEADLINE_MS = 10_000;
const CLAIM_MS = 30_000;
const FIRST_WAIT_MS = 5000;
const MAX_WAIT_MS = 3_600_000;
const GIVE_UP_MS = 86_400_000;
const MAX_ERROR_LENGTH = 300;

/**
 * Sends the deliveries that are due. Each webhook has its own send loop, so a slow receiver delays no other. A loop has
 * one POST in flight and holds no database connection meanwhile.
 */
export class WebhookDispatcher {
  readonly #sendLoops = new Map<string, Promise<void>>();

  constructor(
    private readonly context: Context,
    private readonly stopping: AbortSignal,
    private readonly deadlineMs = DEADLINE_MS,
  ) {}

  /** Starts a send loop for each webhook that has deliveries due, without waiting for the loops. */
  async dispatchOnce(): Promise<void> {
    const { db, log } = this.context;
    for (const webhook of await store.selectWebhooksWithDueDeliveries(db)) {
      if (this.#sendLoops.has(webhook.id)) continue;
      const loop = this.#sendDue(webhook)
        .catch((error) =>
          log.warn(`the deliveries of webhook ${webhook.id} were interrupted: ${getErrorMessage(error)}`),
        )
        .finally(() => this.#sendLoops.delete(webhook.id));
      this.#sendLoops.set(webhook.id, loop);
    }
  }

  async settled(): Promise<void> {
    await Promise.all(this.#sendLoops.values());
  }

  /** A failed delivery ends the loop until the next pass, so that a failing receiver is not flooded. */
  async #sendDue(webhook: store.WebhookRow): Promise<void> {
    const { db, log } = this.context;
    while (!this.stopping.aborted) {
      const delivery = await store.claimDueDelivery(db, webhook.id, CLAIM_MS);
      if (!delivery) return;
      try {
        await this.#send(webhook, delivery);
      } catch (error) {
        if (this.stopping.aborted) return;
        const problem = printable(truncate(getErrorMessage(error), MAX_ERROR_LENGTH));
        if (problem !== webhook.lastError)
          log.warn(`webhook ${webhook.id} to ${webhook.origin} is failing: ${problem}`);
        const waitMs = Math.min(FIRST_WAIT_MS * 2 ** (delivery.tries - 1), MAX_WAIT_MS);
        return store.recordDeliveryFailure(db, delivery, problem, waitMs);
      }
      await store.recordDelivered(db, delivery);
    }
  }

  async #send(webhook: store.WebhookRow, delivery: store.WebhookDelivery): Promise<void> {
    const { db, kinds, settings } = this.context;
    if (delivery.stoppedBecause) throw new Error(delivery.stoppedBecause);
    const { url, secret } = openReceiver(await loadCipher(this.context, db), webhook);
    const isAboutPlan = "add" in delivery.facts;
    const sealedFacts = isAboutPlan ? await kinds.terraform.readSealedFacts(this.context, delivery.facts.id) : {};
    const body = formatBody(webhook.format, composeMessage(delivery, settings.publicUrl, sealedFacts));
    const headers = buildSignedHeaders(secret, `msg_${delivery.messageId}`, new Date(), body);
    await postWebhook({ url, headers, body }, this.deadlineMs, this.stopping);
  }
}

/** Limits every webhook's queue of deliveries by age and by length. */
export async function dropExpiredDeliveries({ db, log }: Context, now: Date): Promise<void> {
  const before = new Date(now.getTime() - GIVE_UP_MS);
  for (const { webhookId, count } of await store.dropDeliveries(db, before, LIMITS.pendingPerWebhook)) {
    log.warn(`gave up on ${counted(count, "event")} for webhook ${webhookId}; see: muster webhook list`);
  }
}
