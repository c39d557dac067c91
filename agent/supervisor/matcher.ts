import type { Forms } from "./secret-forms.js";

export const START = 0;

const [HAS_NEXT, HAS_BRANCH, WRAPS] = [1, 2, 4];

/**
 * An Aho-Corasick automaton, which finds all of many strings in one pass. A state stands for the longest end of the
 * input that begins one of them. Nearly every state has one successor, so that is simply the next number.
 */
export class Matcher {
  readonly longest: number = 0;
  readonly #first = new Int32Array(256);
  readonly #branches = new Map<number, Map<number, number>>();
  readonly #bytes: Uint8Array;
  readonly #flags: Uint8Array;
  readonly #fallbacks: Int32Array;
  readonly #found: Int32Array;
  readonly #begun: Int32Array;
  #states = 1;

  constructor({ exact, wrapped }: Forms) {
    let most = 1;
    for (const { length } of [...exact, ...wrapped]) {
      most += length;
      this.longest = Math.max(this.longest, length);
    }
    this.#bytes = new Uint8Array(most);
    this.#flags = new Uint8Array(most);
    this.#fallbacks = new Int32Array(most);
    this.#found = new Int32Array(most);
    this.#begun = new Int32Array(most);
    for (const form of exact) this.#add(form, 0);
    for (const form of wrapped) this.#add(form, WRAPS);
    this.#link();
  }

  next(from: number, byte: number): number {
    for (let state = from; state !== START; state = this.#fallbacks[state] ?? START) {
      const successor = this.#successor(state, byte);
      if (successor) return successor;
    }
    return this.#first[byte] ?? START;
  }

  /** The first index from `from` on where a string could begin, or the length. */
  skip(data: Buffer, from: number): number {
    const first = this.#first;
    let index = from;
    while (index < data.length && first[data[index] ?? 0] === START) index++;
    return index;
  }

  /** The length of the longest string that ends here, or 0. */
  found(state: number): number {
    return this.#found[state] ?? 0;
  }

  /** How many of the last bytes could be the beginning of a string that has yet to end. */
  begun(state: number): number {
    return this.#begun[state] ?? 0;
  }

  /** Whether a line break here is to be passed over. */
  wraps(state: number, lineBreak: number): boolean {
    return this.#has(state, WRAPS) && !this.#successor(state, lineBreak);
  }

  #has(state: number, flag: number): boolean {
    return ((this.#flags[state] ?? 0) & flag) !== 0;
  }

  #mark(state: number, flag: number): void {
    this.#flags[state] = (this.#flags[state] ?? 0) | flag;
  }

  #successor(state: number, byte: number): number | undefined {
    if (state === START) return this.#first[byte];
    if (this.#bytes[state + 1] === byte && this.#has(state, HAS_NEXT)) return state + 1;
    return this.#has(state, HAS_BRANCH) ? this.#branches.get(state)?.get(byte) : undefined;
  }

  #add(form: string, flag: number): void {
    let state = START;
    for (let index = 0; index < form.length; index++) {
      const byte = form.charCodeAt(index);
      if (state !== START) this.#mark(state, flag);
      this.#begun[state] = index;
      state = this.#successor(state, byte) || this.#grow(state, byte);
    }
    this.#found[state] = form.length;
  }

  #grow(from: number, byte: number): number {
    const state = this.#states++;
    this.#bytes[state] = byte;
    if (from === START) this.#first[byte] = state;
    else if (state === from + 1) this.#mark(from, HAS_NEXT);
    else {
      this.#mark(from, HAS_BRANCH);
      this.#branches.set(from, (this.#branches.get(from) ?? new Map<number, number>()).set(byte, state));
    }
    return state;
  }

  /** Breadth first, since a state falls back on a shorter one. */
  #link(): void {
    const queue = new Int32Array(this.#states);
    let length = 0;
    const visit = (state: number, from: number) => {
      const fallback = from === START ? START : this.next(this.#fallbacks[from] ?? START, this.#bytes[state] ?? 0);
      this.#fallbacks[state] = fallback;
      this.#found[state] ||= this.found(fallback);
      this.#begun[state] ||= this.begun(fallback);
      queue[length++] = state;
    };
    for (const state of this.#first) if (state) visit(state, START);
    for (let index = 0; index < length; index++) {
      const from = queue[index] ?? START;
      if (this.#has(from, HAS_NEXT)) visit(from + 1, from);
      if (this.#has(from, HAS_BRANCH)) for (const state of this.#branches.get(from)?.values() ?? []) visit(state, from);
    }
  }
}
