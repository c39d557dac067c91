import { LIMITS } from "./limits.js";
import { trimWhitespace } from "./secrets.js";

/**
 * The strings to mask, with one character for each byte. Those in `wrapped` may be printed with line breaks in them.
 */
export interface SecretForms {
  exact: Set<string>;
  wrapped: Set<string>;
}

// A part of a secret must be longer than a whole one, to be worth the ordinary text that it would hide.
const MIN_PART_LENGTH = 6;
const MIN_ORDINARY_FIELD_LENGTH = 16;
// Each way of escaping costs memory in step with the length, so a long secret gets only the commonest.
const MAX_LENGTH_FOR_DIALECTS = 8192;
const MAX_ENCODED_FIELDS = 100;
const SENSITIVE_KEY = /secret|pass|token|key|credential|auth$/i;
const SENSITIVE_COLLECTION = /(secret|password|token|key)s$/i;
// Lines of a PEM or JSON secret that give nothing away, and would hide ordinary output.
const STRUCTURE_LINES = [
  /^-----(BEGIN|END) [A-Z ]+-----$/,
  /(\s|":)[{[]+$/,
  /^"[^"]*": *(true|false|null|""|\{\}|\[\]|\d{1,5}),?$/,
];
const PLAIN_KEY = /^(- )?"?[A-Za-z][a-z]*([_ -][a-z]+|[A-Z][a-z]{2,}){0,3}"?:$/;
const MAX_PLAIN_KEY_LENGTH = 30;
const JSON_STRING = /"([^"\\]*(?:\\.[^"\\]*)*)"(\s*:)?/g;
const URL_STRICT = /[\w.~-]/;
/** Encoders differ in what they leave as it is, in how they write a space, and in the case of the digits. */
const URL_DIALECTS = [
  ...[URL_STRICT, /[\w.~!*'()-]/, /[\w.~/-]/, /[\w.~!*'();/?:@&=+$,#-]/].map((safe) => ({
    safe,
    space: "%20",
    digits: "0123456789ABCDEF",
  })),
  ...[URL_STRICT, /[\w.*-]/].map((safe) => ({ safe, space: "+", digits: "0123456789ABCDEF" })),
  { safe: URL_STRICT, space: "%20", digits: "0123456789abcdef" },
];
/** For each dialect, how it writes each byte. Made when first needed, since most jobs have no secrets. */
let urlTables: string[][] | undefined;

/** Returns the forms in which programs are likely to print these secrets. */
export function listSecretForms(secrets: Buffer[]): SecretForms {
  const forms: SecretForms = { exact: new Set(), wrapped: new Set() };
  for (const given of secrets) {
    const value = Buffer.from(trimWhitespace(given));
    if (value.length < LIMITS.minMaskedBytes) continue;
    addPlain(forms, value);
    addEncoded(forms, value, given);
    const fields = [...listJsonFields(value)];
    for (const field of fields) addPlain(forms, field.value);
    for (const field of fields.filter(({ isSensitive }) => isSensitive).slice(0, MAX_ENCODED_FIELDS))
      addEncoded(forms, field.value);
  }
  return forms;
}

function addPlain({ exact }: SecretForms, value: Buffer): void {
  for (const form of [value.toString("latin1"), ...listLines(value)]) exact.add(form);
}

function addEncoded({ exact, wrapped }: SecretForms, value: Buffer, given = value): void {
  const hasDialects = value.length <= MAX_LENGTH_FOR_DIALECTS;
  for (const form of [...listJsonForms(value, hasDialects), ...listUrlForms(value, hasDialects)]) exact.add(form);
  for (const form of listBase64Forms(value, given)) wrapped.add(form).add(toUrlSafe(form));
}

function listLines(value: Buffer): string[] {
  const lines = value.toString("latin1").split(/[\r\n]+/);
  return lines
    .filter((line, index) => !opensYamlBlock(line, lines[index + 1]))
    .map((line) => Buffer.from(trimWhitespace(Buffer.from(line, "latin1"))).toString("latin1"))
    .filter((line) => line.length >= MIN_PART_LENGTH && /[A-Za-z0-9\x80-\xff]/.test(line))
    .filter((line) => !STRUCTURE_LINES.some((pattern) => pattern.test(line)));
}

/**
 * A line that ends in a colon could also be a user name with an empty password. So it counts as a YAML key only if it
 * is a plain word with more lines under it.
 */
function opensYamlBlock(line: string, next = ""): boolean {
  const key = line.trim();
  if (key.length > MAX_PLAIN_KEY_LENGTH || !PLAIN_KEY.test(key)) return false;
  return key.startsWith("- ") || next.trimStart().startsWith("- ") || next.search(/\S/) > line.search(/\S/);
}

/** Yields the strings that a job may pick out of a JSON secret, and that are worth hiding. */
function* listJsonFields(json: Buffer): Generator<{ value: Buffer; isSensitive: boolean }> {
  // The list grows as it is walked. Recursion would not do, since JSON can nest deeper than calls can.
  const entries: [outerKey: string, key: string, part: unknown][] = [["", "", parseWithNumberedKeys(json)]];
  for (const [outerKey, key, part] of entries) {
    if (typeof part === "object" && part !== null)
      for (const [name, inner] of Object.entries(part)) entries.push([key, name.replace(/^\d+ /, ""), inner]);
    if (typeof part !== "string") continue;
    const value = Buffer.from(trimWhitespace(Buffer.from(part)));
    // `terraform output -json` puts each output under "value".
    const isSensitive = SENSITIVE_KEY.test(key === "value" ? outerKey : key) || SENSITIVE_COLLECTION.test(outerKey);
    if (value.length >= (isSensitive ? MIN_PART_LENGTH : MIN_ORDINARY_FIELD_LENGTH)) yield { value, isSensitive };
  }
}

/**
 * Puts a number and a space in front of each key, since `JSON.parse` keeps only the last value of a key that is
 * repeated.
 */
function parseWithNumberedKeys(json: Buffer): unknown {
  try {
    // Unlike `toString`, this drops a byte order mark.
    const text = new TextDecoder().decode(json);
    // The text is checked first, because the pattern below takes linear time only if every string is closed.
    JSON.parse(text);
    return JSON.parse(text.replace(JSON_STRING, (whole, key, colon, at) => (colon ? `"${at} ${key}":` : whole)));
  } catch {
    return undefined;
  }
}

/** Returns the value as JavaScript, Go, Python, PHP and Terraform write it in a JSON string. */
function listJsonForms(value: Buffer, hasDialects: boolean): string[] {
  const plain = JSON.stringify(value.toString()).slice(1, -1);
  if (!hasDialects) return [Buffer.from(plain).toString("latin1")];
  const escapeUnicode = (char: string) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const ascii = plain.replace(/[^ -~]/g, escapeUnicode);
  const go = plain.replace(/[<>&\u2028\u2029]/g, escapeUnicode);
  const forms = [plain, go, ascii, ascii.replaceAll("/", "\\/"), plain.replace(/([$%])\{/g, "$1$1{")];
  return forms.map((form) => Buffer.from(form).toString("latin1"));
}

function listUrlForms(value: Buffer, hasDialects: boolean): string[] {
  urlTables ??= URL_DIALECTS.map(({ safe, space, digits }) =>
    Array.from({ length: 256 }, (_, byte) => {
      const char = String.fromCharCode(byte);
      if (char === " ") return space;
      return safe.test(char) ? char : `%${digits[byte >> 4]}${digits[byte & 15]}`;
    }),
  );
  const buffer = Buffer.allocUnsafe(3 * value.length);
  return urlTables.slice(0, hasDialects ? undefined : 1).map((table) => {
    let length = 0;
    for (const byte of value) {
      const text = table[byte] ?? "";
      for (let index = 0; index < text.length; index++) buffer[length++] = text.charCodeAt(index);
    }
    return buffer.toString("latin1", 0, length);
  });
}

/**
 * Returns the value's base64 by itself, and at each of its three alignments inside a longer text, less the characters
 * that it shares with its neighbours.
 */
function listBase64Forms(value: Buffer, given: Buffer): string[] {
  const alone = [value, given, Buffer.concat([value, Buffer.from("\n")])].map((bytes) => bytes.toString("base64"));
  const within = [0, 1, 2].map((before) =>
    Buffer.concat([Buffer.alloc(before), value])
      .toString("base64")
      .slice(Math.ceil((before * 4) / 3), Math.floor(((before + value.length) * 4) / 3)),
  );
  return [...alone, ...within];
}

function toUrlSafe(base64: string): string {
  return base64.replaceAll("+", "-").replaceAll("/", "_");
}
