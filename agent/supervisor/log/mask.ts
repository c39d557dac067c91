import { listSecretForms, type SecretForms } from "../../../model/secret-forms.js";
import { Matcher, START } from "./matcher.js";
import { TokenMasker } from "./own-tokens.js";

const STARS = Buffer.from("***");
const NOTHING = Buffer.alloc(0);
const [LF, CR, SPACE] = [10, 13, 32];
// A gap is a line break inside wrapped base64, with the indentation after it.
const MAX_GAP_LENGTH = 40;
// Many lines end in the first letter or two of some secret's base64. Such a line must not wait for the next one to be
// shown.
const MIN_HELD_OVER_LINE_BREAK = 4;
// Fewer characters of a secret beside an ellipsis are more likely to be ordinary text.
const MIN_CUT_PART_LENGTH = 4;
// A shortened message keeps 200 characters of a path, each of up to four bytes.
const MAX_CUT_PART_LENGTH = 800;

interface Span {
  start: number;
  end: number;
}

/** Puts stars in place of secrets and of the job's own tokens in an attempt's output, however that is cut into chunks. */
export class Mask {
  readonly #forms: SecretForms;
  readonly #matchers: { matcher: Matcher; allowsLineBreaks: boolean }[] = [];
  readonly #maskers = new Map<unknown, { tokens: TokenMasker; secrets: SecretMasker | undefined }>();

  /** A secret is masked in every likely form, and a text only as it is. */
  constructor(
    secrets: Buffer[],
    texts: string[] = [],
    private readonly jobId = "",
  ) {
    this.#forms = listSecretForms(secrets);
    const { exact, wrapped } = this.#forms;
    for (const text of texts) if (text) exact.add(Buffer.from(text).toString("latin1"));
    // There are two matchers, because a line break ends an exact match and not a wrapped one.
    if (exact.size > 0) this.#matchers.push({ matcher: new Matcher(exact), allowsLineBreaks: false });
    if (wrapped.size > 0) this.#matchers.push({ matcher: new Matcher(wrapped), allowsLineBreaks: true });
  }

  /**
   * Returns what can be shown now. It holds back only what could still turn out to be a secret, separately for each
   * source.
   */
  maskChunk(source: unknown, data: Buffer): Buffer {
    const maskers = this.#maskers.get(source) ?? {
      tokens: new TokenMasker(this.jobId),
      secrets: this.#createSecretMasker(),
    };
    this.#maskers.set(source, maskers);
    const withoutTokens = maskers.tokens.take(data);
    return maskers.secrets?.take(withoutTokens) ?? withoutTokens;
  }

  /** Returns what was held back of a source that has ended. */
  end(source: unknown): Buffer {
    const { tokens, secrets } = this.#maskers.get(source) ?? {};
    this.#maskers.delete(source);
    const rest = tokens?.end() ?? NOTHING;
    return secrets ? Buffer.concat([secrets.take(rest), secrets.end()]) : rest;
  }

  /** A message may have been shortened in the middle of a secret, so a part of one beside an ellipsis is masked too. */
  maskText(given: string): string {
    const message = TokenMasker.mayFind(given)
      ? String(new TokenMasker(this.jobId).take(Buffer.from(given), true))
      : given;
    const masker = this.#createSecretMasker();
    if (!masker) return message;
    const shown: Buffer[] = [];
    const [first = "", ...others] = message.split("…");
    let before = first;
    shown.push(masker.take(Buffer.from(first)));
    for (const part of others) {
      masker.hidePartialMatch(MIN_CUT_PART_LENGTH);
      shown.push(masker.take(Buffer.from("…")));
      const bytes = Buffer.from(part);
      // Only a quoted path loses its start.
      if (before.endsWith('"')) masker.hideNext(this.#measureEndOfSecret(bytes));
      shown.push(masker.take(bytes));
      before = part;
    }
    return Buffer.concat([...shown, masker.end()]).toString();
  }

  #createSecretMasker(): SecretMasker | undefined {
    if (this.#matchers.length === 0) return undefined;
    return new SecretMasker(
      this.#matchers.map(({ matcher, allowsLineBreaks }) => new MatchCursor(matcher, allowsLineBreaks)),
    );
  }

  /** Returns the length of the longest end of a secret that these bytes start with, or 0. */
  #measureEndOfSecret(bytes: Buffer): number {
    const text = bytes.toString("latin1", 0, MAX_CUT_PART_LENGTH);
    const head = text.slice(0, MIN_CUT_PART_LENGTH);
    let longest = 0;
    for (const form of head.length === MIN_CUT_PART_LENGTH ? [...this.#forms.exact, ...this.#forms.wrapped] : []) {
      let at = form.indexOf(head, form.length - text.length);
      while (at >= 0 && !text.startsWith(form.slice(at))) at = form.indexOf(head, at + 1);
      if (at >= 0) longest = Math.max(longest, form.length - at);
    }
    return longest;
  }
}

/** One stream's position in a matcher. Positions count from the start of the stream. */
class MatchCursor {
  #state = START;
  /** The gaps in base64 that a match in progress has passed over, oldest first. */
  #gaps: Span[] = [];
  /** No secret is taken to start before this. */
  #earliestStart = 0;

  constructor(
    private readonly matcher: Matcher,
    private readonly allowsLineBreaks: boolean,
  ) {}

  /** How many of the latest bytes could be the beginning of a secret. */
  get partialLength(): number {
    return this.matcher.getPartialLength(this.#state);
  }

  /** Adds the secrets that end in this data to `found`. */
  read(data: Buffer, offset: number, found: Span[]): void {
    const { matcher } = this;
    for (let index = 0; index < data.length; index++) {
      if (this.#state === START) index = matcher.skip(data, index);
      const byte = data[index];
      if (byte === undefined) continue;
      if (byte <= SPACE && this.allowsLineBreaks) {
        const isInGap = this.#skipGap(byte, offset + index);
        if (isInGap) continue;
      }
      this.#state = matcher.next(this.#state, byte);
      const length = matcher.getMatchLength(this.#state);
      const end = offset + index + 1;
      if (length > 0) addSpan(found, { start: this.findStart(length, end), end });
    }
    const start = this.findStart(this.partialLength, offset + data.length);
    if ((this.#gaps[0]?.end ?? start) < start) this.#gaps = this.#gaps.filter(({ end }) => end >= start);
  }

  /** Returns where the last `count` bytes before `end` start, not counting gaps. */
  findStart(count: number, end: number): number {
    let start = end - count;
    for (let index = this.#gaps.length - 1; count > 0; index--) {
      const gap = this.#gaps[index];
      if (!gap || gap.end <= start) break;
      start -= gap.end - gap.start;
    }
    return Math.max(this.#earliestStart, start);
  }

  /** Returns whether the byte belongs to a gap, which it then records. */
  #skipGap(byte: number, position: number): boolean {
    const last = this.#gaps.at(-1);
    const isBreak = byte === LF || byte === CR;
    if (last?.end === position) {
      if (position - last.start >= MAX_GAP_LENGTH || !(isBreak || byte === SPACE)) return false;
      last.end++;
    } else {
      if (!isBreak || this.partialLength === 0) return false;
      this.#gaps.push({ start: position, end: position + 1 });
    }
    if (this.partialLength < MIN_HELD_OVER_LINE_BREAK) this.#earliestStart = position + 1;
    return true;
  }
}

/** Adds a span, joining it with those at the list's end that it overlaps. None of them may start after its end. */
function addSpan(spans: Span[], { start, end }: Span): void {
  const joined = { start, end };
  for (let last = spans.at(-1); last && last.end > joined.start; last = spans.at(-1)) {
    joined.start = Math.min(joined.start, last.start);
    joined.end = Math.max(joined.end, last.end);
    spans.pop();
  }
  spans.push(joined);
}

/** Hides what the cursors find in one stream. */
class SecretMasker {
  readonly #held = new HeldBytes();
  /** The spans to hide that have no stars yet. They are in order, and do not overlap. */
  readonly #hidden: Span[] = [];
  #shownUpTo = 0;

  constructor(private readonly cursors: MatchCursor[]) {}

  take(data: Buffer): Buffer {
    const offset = this.#held.end;
    this.#held.add(data);
    const found = this.cursors.flatMap((cursor) => {
      const spans: Span[] = [];
      cursor.read(data, offset, spans);
      return spans;
    });
    for (const span of found.sort((a, b) => a.end - b.end)) addSpan(this.#hidden, span);
    return this.#release(
      Math.min(...this.cursors.map((cursor) => cursor.findStart(cursor.partialLength, this.#held.end))),
    );
  }

  end(): Buffer {
    return this.#release(this.#held.end);
  }

  /** Hides the end of the stream so far, if that is the beginning of a secret and has at least this length. */
  hidePartialMatch(minLength: number): void {
    const { end } = this.#held;
    for (const cursor of this.cursors)
      if (cursor.partialLength >= minLength)
        addSpan(this.#hidden, { start: cursor.findStart(cursor.partialLength, end), end });
  }

  /** Hides that many bytes of those to come. */
  hideNext(length: number): void {
    if (length > 0) addSpan(this.#hidden, { start: this.#held.end, end: this.#held.end + length });
  }

  /** Returns the output up to `safe`, before which no secret that is found later can start. */
  #release(safe: number): Buffer {
    const parts: Buffer[] = [];
    let settled = 0;
    for (const { start, end } of this.#hidden) {
      if (start > safe) break;
      // A span that starts earlier overlaps a secret whose stars have been shown already.
      if (start >= this.#shownUpTo) parts.push(this.#held.slice(this.#shownUpTo, start), STARS);
      this.#shownUpTo = Math.max(this.#shownUpTo, end);
      settled++;
    }
    this.#hidden.splice(0, settled);
    if (safe > this.#shownUpTo) {
      parts.push(this.#held.slice(this.#shownUpTo, safe));
      this.#shownUpTo = safe;
    }
    const shown = Buffer.concat(parts);
    this.#held.dropBefore(this.#shownUpTo);
    return shown;
  }
}

/**
 * The end of a stream, which has not been shown yet. Its buffer grows by doubling, so a long secret that comes a byte
 * at a time is not copied for each.
 */
class HeldBytes {
  end = 0;
  #start = 0;
  /** The buffer's first byte is the stream's byte at `#start`. */
  #buffer: Buffer = NOTHING;

  add(data: Buffer): void {
    const length = this.end - this.#start;
    if (length + data.length > this.#buffer.length) {
      const larger = Buffer.allocUnsafe(2 * length + data.length);
      this.#buffer.copy(larger, 0, 0, length);
      this.#buffer = larger;
    }
    data.copy(this.#buffer, length);
    this.end += data.length;
  }

  slice(start: number, end: number): Buffer {
    return this.#buffer.subarray(start - this.#start, end - this.#start);
  }

  dropBefore(position: number): void {
    this.#buffer = this.#buffer.subarray(position - this.#start);
    this.#start = position;
  }
}
