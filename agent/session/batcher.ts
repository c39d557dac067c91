import { Wakeup } from "../../model/waiting.js";

export interface BatchLimits<Item> {
  items: number;
  bytes?: number;
  sizeOf?(item: Item): number;
  /** A call waits up to `ms` for more items, for as long as that seems worth it with so many. */
  linger?: { ms: number; isWorthIt(items: number): boolean };
}

interface Waiting<Item, Answer> {
  item: Item;
  resolve(answer: Answer): void;
  reject(error: unknown): void;
}

/** Sends one call at a time, with all that has gathered meanwhile. An item that comes alone waits for nothing. */
export class Batcher<Item, Answer> {
  readonly #waiting: Waiting<Item, Answer>[] = [];
  readonly #arrival = new Wakeup();
  #sending = false;

  /** `send` answers each item, in order. */
  constructor(
    private readonly send: (items: Item[]) => Promise<Answer[]>,
    private readonly limits: BatchLimits<Item>,
  ) {}

  add(item: Item): Promise<Answer> {
    return new Promise((resolve, reject) => {
      this.#waiting.push({ item, resolve, reject });
      this.#arrival.wake();
      if (!this.#sending) void this.#drain();
    });
  }

  async #drain(): Promise<void> {
    this.#sending = true;
    while (this.#waiting.length > 0) {
      // Items that come from one event go together.
      await new Promise(setImmediate);
      await this.#linger();
      const batch = this.#take();
      try {
        const answers = await this.send(batch.map(({ item }) => item));
        if (answers.length !== batch.length) throw new Error("the server did not answer every item of a batch");
        for (const [index, answer] of answers.entries()) batch[index]?.resolve(answer);
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#sending = false;
  }

  async #linger(): Promise<void> {
    const { linger } = this.limits;
    const end = performance.now() + (linger?.ms ?? 0);
    while (linger?.isWorthIt(this.#waiting.length) && performance.now() < end)
      await this.#arrival.wait(end - performance.now());
  }

  #take(): Waiting<Item, Answer>[] {
    const { items, bytes = Number.POSITIVE_INFINITY, sizeOf } = this.limits;
    let total = 0;
    const over = this.#waiting.findIndex(({ item }, index) => {
      total += sizeOf?.(item) ?? 0;
      return index > 0 && (index === items || total > bytes);
    });
    return this.#waiting.splice(0, over < 0 ? this.#waiting.length : over);
  }
}
