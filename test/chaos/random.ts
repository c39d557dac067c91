import { createHash } from "node:crypto";

/** The same seed gives the same choices. */
export class Random {
  #draws = 0;

  constructor(private readonly seed: number) {}

  /** A whole number from `least` to `most`, both included. */
  between(least: number, most: number) {
    const draw = createHash("sha256")
      .update(`${this.seed} ${this.#draws++}`)
      .digest()
      .readUInt32BE();
    return least + (draw % (most - least + 1));
  }

  percent(chance: number) {
    return this.between(1, 100) <= chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)];
  }
}
