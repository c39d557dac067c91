// Checks JSON of any size and depth in little memory, and reports only what is near its top. The streaming parsers on
// npm either hold each string whole or make an object of every token, which takes several times as long.

/** The keys and indexes that lead to a value. A key that is too long to report is undefined. */
export type JsonPath = readonly (string | number | undefined)[];

/** A list or an object is reported as it starts, as an empty one. A value that is too long to report is undefined. */
export type JsonVisitor = (path: JsonPath, value: unknown) => void;

/** Gets where a value that has ended starts and ends, as offsets into all that was written. */
export type JsonSpanVisitor = (path: JsonPath, start: number, end: number) => void;

enum Expect {
  Value,
  ValueOrEnd,
  Key,
  KeyOrEnd,
  Colon,
  CommaOrEnd,
  RestOfString,
  Escape,
  HexDigit,
  RestOfWord,
  Nothing,
}

const [QUOTE, BACKSLASH, COMMA, COLON, SPACE, TAB, LF, CR] = [0x22, 0x5c, 0x2c, 0x3a, 0x20, 0x09, 0x0a, 0x0d];
const [OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT, ZERO, NINE] = [0x5b, 0x5d, 0x7b, 0x7d, 0x30, 0x39];
const WORD = /^(true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?)$/;
const MAX_WORD_LENGTH = "-00.00e+00".length;
const MAX_REPORTED_BYTES = 2048;

export class JsonScanner {
  #expect = Expect.Value;
  #depth = 0;
  /** A bit for each open container, which is set for an object. */
  #containers = new Uint8Array(64);
  readonly #path: (string | number | undefined)[] = [];
  #isKey = false;
  #hexDigitsLeft = 0;
  /** A number or a literal, with each run of digits cut to two, which is enough to check it. */
  #word = "";
  #digitsInARow = 0;
  readonly #token = Buffer.alloc(MAX_REPORTED_BYTES);
  #tokenBytes = 0;
  #writtenBytes = 0;
  /** Of the byte that is being taken. */
  #offset = 0;
  /** By depth, the offset of each reported value that has not ended. */
  readonly #starts: number[] = [];

  /** The visitors get the values whose path has at most `reportedDepth` steps. */
  constructor(
    private readonly reportedDepth: number,
    private readonly visit: JsonVisitor,
    private readonly visitSpan?: JsonSpanVisitor,
  ) {}

  /** Whether only white space has been written so far. */
  get isBlank(): boolean {
    return this.#expect === Expect.Value && this.#depth === 0;
  }

  write(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length && this.#expect !== Expect.Nothing; at++) {
      if (this.#expect === Expect.RestOfString && !this.#isKeeping()) at = skipPlainText(bytes, at);
      const byte = bytes[at];
      this.#offset = this.#writtenBytes + at;
      if (byte !== undefined) this.#take(byte);
    }
    this.#writtenBytes += bytes.length;
    this.#offset = this.#writtenBytes;
  }

  /** Returns whether all that was written is one whole JSON value. */
  end(): boolean {
    if (this.#expect === Expect.RestOfWord) this.#endWord();
    return this.#expect === Expect.CommaOrEnd && this.#depth === 0;
  }

  #take(byte: number): void {
    if (this.#expect === Expect.RestOfWord && endsWord(byte)) this.#endWord();
    if (this.#expect === Expect.RestOfWord) this.#growWord(byte);
    else if (this.#expect === Expect.RestOfString || this.#expect === Expect.Escape || this.#expect === Expect.HexDigit)
      this.#growString(byte);
    else if (!isSpace(byte)) this.#expect = this.#startToken(byte);
  }

  #startToken(byte: number): Expect {
    switch (this.#expect) {
      case Expect.ValueOrEnd:
        return byte === CLOSE_LIST ? this.#close() : this.#startValue(byte);
      case Expect.Value:
        return this.#startValue(byte);
      case Expect.KeyOrEnd:
        return byte === CLOSE_OBJECT ? this.#close() : this.#startString(byte, true);
      case Expect.Key:
        return this.#startString(byte, true);
      case Expect.Colon:
        return byte === COLON ? Expect.Value : Expect.Nothing;
      case Expect.CommaOrEnd:
        return this.#afterValue(byte);
      default:
        return Expect.Nothing;
    }
  }

  #startValue(byte: number): Expect {
    if (this.#isReported()) this.#starts[this.#depth] = this.#offset;
    if (byte === OPEN_LIST || byte === OPEN_OBJECT) return this.#open(byte === OPEN_OBJECT);
    if (byte === QUOTE) return this.#startString(byte, false);
    this.#word = "";
    this.#digitsInARow = 0;
    this.#tokenBytes = 0;
    this.#growWord(byte);
    return Expect.RestOfWord;
  }

  #afterValue(byte: number): Expect {
    if (this.#depth === 0) return Expect.Nothing;
    const level = this.#depth - 1;
    const isObject = ((this.#containers[level >> 3] ?? 0) >> (level & 7)) & 1;
    if (byte === (isObject ? CLOSE_OBJECT : CLOSE_LIST)) return this.#close();
    if (byte !== COMMA) return Expect.Nothing;
    if (isObject) return Expect.Key;
    if (this.#isReported()) this.#path[level] = Number(this.#path[level]) + 1;
    return Expect.Value;
  }

  #open(isObject: boolean): Expect {
    if (this.#isReported()) this.visit(this.#path, isObject ? {} : []);
    const [index, bit] = [this.#depth >> 3, 1 << (this.#depth & 7)];
    if (index === this.#containers.length) this.#containers = Buffer.concat([this.#containers], 2 * index);
    const bits = this.#containers[index] ?? 0;
    this.#containers[index] = isObject ? bits | bit : bits & ~bit;
    this.#depth++;
    if (this.#isReported()) this.#path.push(isObject ? undefined : 0);
    return isObject ? Expect.KeyOrEnd : Expect.ValueOrEnd;
  }

  #close(): Expect {
    if (this.#isReported()) this.#path.pop();
    this.#depth--;
    this.#endValue(this.#offset + 1);
    return Expect.CommaOrEnd;
  }

  #startString(byte: number, isKey: boolean): Expect {
    this.#isKey = isKey;
    this.#tokenBytes = 0;
    this.#keep(byte);
    return byte === QUOTE ? Expect.RestOfString : Expect.Nothing;
  }

  #growString(byte: number): void {
    this.#keep(byte);
    if (this.#expect === Expect.Escape) {
      const letter = String.fromCharCode(byte);
      this.#hexDigitsLeft = 4;
      if (letter === "u") this.#expect = Expect.HexDigit;
      else this.#expect = '"\\/bfnrt'.includes(letter) ? Expect.RestOfString : Expect.Nothing;
    } else if (this.#expect === Expect.HexDigit) {
      this.#hexDigitsLeft--;
      if (!/[\da-f]/i.test(String.fromCharCode(byte))) this.#expect = Expect.Nothing;
      else if (this.#hexDigitsLeft === 0) this.#expect = Expect.RestOfString;
    } else if (byte === BACKSLASH) this.#expect = Expect.Escape;
    else if (byte === QUOTE) this.#endString();
    else if (byte < SPACE) this.#expect = Expect.Nothing;
  }

  #endString(): void {
    this.#expect = this.#isKey ? Expect.Colon : Expect.CommaOrEnd;
    if (!this.#isReported()) return;
    if (this.#isKey) this.#path[this.#depth - 1] = this.#parseToken() as string | undefined;
    else this.#endScalar(this.#offset + 1);
  }

  #growWord(byte: number): void {
    this.#keep(byte);
    this.#digitsInARow = byte >= ZERO && byte <= NINE ? this.#digitsInARow + 1 : 0;
    if (this.#digitsInARow <= 2 && this.#word.length <= MAX_WORD_LENGTH) this.#word += String.fromCharCode(byte);
  }

  #endWord(): void {
    const isValid = this.#word.length <= MAX_WORD_LENGTH && WORD.test(this.#word);
    this.#expect = isValid ? Expect.CommaOrEnd : Expect.Nothing;
    if (isValid && this.#isReported()) this.#endScalar(this.#offset);
  }

  #endScalar(end: number): void {
    this.visit(this.#path, this.#parseToken());
    this.#endValue(end);
  }

  #endValue(end: number): void {
    if (this.#isReported()) this.visitSpan?.(this.#path, this.#starts[this.#depth] ?? 0, end);
  }

  #isReported(): boolean {
    return this.#depth <= this.reportedDepth;
  }

  #isKeeping(): boolean {
    return this.#isReported() && this.#tokenBytes < MAX_REPORTED_BYTES;
  }

  #keep(byte: number): void {
    if (this.#isKeeping()) this.#token[this.#tokenBytes++] = byte;
  }

  #parseToken(): unknown {
    return this.#isKeeping() ? JSON.parse(this.#token.toString("utf8", 0, this.#tokenBytes)) : undefined;
  }
}

function skipPlainText(bytes: Uint8Array, from: number): number {
  for (let at = from; at < bytes.length; at++) {
    const byte = bytes[at] ?? 0;
    if (byte === QUOTE || byte === BACKSLASH || byte < SPACE) return at;
  }
  return bytes.length;
}

export function isSpace(byte: number | undefined): boolean {
  return byte === SPACE || byte === LF || byte === TAB || byte === CR;
}

function endsWord(byte: number): boolean {
  return byte === COMMA || byte === CLOSE_LIST || byte === CLOSE_OBJECT || isSpace(byte);
}
