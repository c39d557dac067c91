import { COLUMNS, type PendingRow } from "./page.js";
import { applyStyleCodes, type Style } from "./style.js";

type ParserState = "text" | "escape" | "intermediates" | "control" | "string";

const [BELL, BACKSPACE, TAB, NEWLINE, RETURN, ESCAPE, SPACE] = [7, 8, 9, 10, 13, 27, 32];
const MAX_PARAMETERS_LENGTH = 128;
/** After ESC, these open a title, a link or the like, which lasts until BEL or the next ESC. */
const STRING_OPENERS = "]PX^_";

/** A terminal one row high, for one stream. It passes a row on once nothing can change it any more. */
export class LineTerminal implements PendingRow {
  readonly codes = new Int32Array(COLUMNS);
  readonly styles: Style[];
  length = 0;
  continues = false;
  timeMs = 0;
  private lastWriteMs = 0;
  private column = 0;
  private style: Style;
  private state: ParserState = "text";
  private parameters = "";
  private readonly decoder = new TextDecoder();

  constructor(
    readonly plain: Style,
    private readonly onRow: (row: PendingRow) => void,
  ) {
    this.style = plain;
    this.styles = Array.from(this.codes, () => plain);
  }

  write(bytes: Uint8Array, timeMs: number): void {
    this.lastWriteMs = timeMs;
    if (this.length === 0) this.timeMs = timeMs;
    this.read(this.decoder.decode(bytes, { stream: true }));
  }

  /**
   * Call this at the end of the stream or at a gap in it, where an unfinished row, character or escape sequence will
   * never be completed.
   */
  close(): void {
    this.read(this.decoder.decode());
    if (this.length > 0) this.endRow(false);
    [this.state, this.style, this.column] = ["text", this.plain, 0];
  }

  private read(text: string): void {
    for (let at = 0; at < text.length; at++) {
      const code = text.codePointAt(at) ?? 0;
      if (code > 0xffff) at++;
      if (code < SPACE) this.handleControlCharacter(code);
      else if (this.state !== "text") this.readSequence(code);
      else if (code < 0x7f || code > 0x9f) this.print(code);
    }
  }

  private handleControlCharacter(code: number): void {
    if (code === NEWLINE) {
      // A sequence that is never ended must not swallow the rest of the log.
      this.state = "text";
      this.endRow(false);
    } else if (code === ESCAPE) this.state = "escape";
    else if (code === BELL) this.state = "text";
    else if (this.state === "string") return;
    else if (code === RETURN) this.column = 0;
    else if (code === BACKSPACE) this.column = Math.max(0, this.column - 1);
    else if (code === TAB) this.print(code);
  }

  private readSequence(code: number): void {
    if (this.state === "string") return;
    const character = String.fromCodePoint(code);
    if (this.state === "control") {
      if (character >= "@") this.runControlSequence(character);
      else if (this.parameters.length <= MAX_PARAMETERS_LENGTH) this.parameters += character;
    } else if (this.state === "escape" && character === "[") {
      this.state = "control";
      this.parameters = "";
    } else if (this.state === "escape" && STRING_OPENERS.includes(character)) this.state = "string";
    else this.state = character < "0" ? "intermediates" : "text";
  }

  /** Carries out the sequences that act within the row, and ignores the others. */
  private runControlSequence(command: string): void {
    this.state = "text";
    const { parameters } = this;
    if (parameters.length > MAX_PARAMETERS_LENGTH || /[^\d;:]/.test(parameters)) return;
    const amount = () => Number.parseInt(parameters, 10) || 0;
    if (command === "m") this.style = applyStyleCodes(this.style, parameters);
    else if (command === "K") this.erase(amount());
    else if (command === "G") this.column = Math.min(Math.max(amount(), 1), COLUMNS) - 1;
    else if (command === "D") this.column = Math.max(0, this.column - Math.max(amount(), 1));
  }

  private erase(part: number): void {
    if (part === 0) this.length = Math.min(this.length, this.column);
    else if (part === 1) this.blank(0, Math.min(this.column + 1, this.length));
    else if (part === 2) this.length = 0;
  }

  private print(code: number): void {
    if (this.column === COLUMNS) this.endRow(true);
    if (this.column > this.length) this.blank(this.length, this.column);
    this.codes[this.column] = code;
    this.styles[this.column++] = this.style;
    if (this.column > this.length) this.length = this.column;
  }

  private blank(from: number, to: number): void {
    this.codes.fill(SPACE, from, to);
    this.styles.fill(this.plain, from, to);
  }

  private endRow(nextContinues: boolean): void {
    this.onRow(this);
    this.length = 0;
    this.column = 0;
    this.continues = nextContinues;
    this.timeMs = this.lastWriteMs;
  }
}
