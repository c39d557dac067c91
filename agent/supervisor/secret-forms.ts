import { LIMITS } from "../../model/limits.js";
import { trimmed } from "../../model/secrets.js";

/** Strings of one character a byte. Those in `wrapped` may be printed with line breaks in them. */
export interface Forms {
  exact: Set<string>;
  wrapped: Set<string>;
}

// A part of a secret must be longer than a whole one, to be worth the ordinary text that it would hide.
const LEAST_PART = 6;
const LEAST_UNTELLING_FIELD = 16;
// Each way of escaping costs memory in step with the length, so a long secret gets only the commonest.
const LONGEST_WITH_DIALECTS = 8192;
const MOST_ENCODED_FIELDS = 100;
const TELLING_KEY = /secret|pass|token|key|credential|auth$/i;
const TELLING_COLLECTION = /(secret|password|token|key)s$/i;
const STRUCTURE = [
  /^-----(BEGIN|END) [A-Z ]+-----$/,
  /(\s|":)[{[]+$/,
  /^(- )?("[^"]*"|[\w./ -]+):$/,
  /^"[^"]*": *(true|false|null|""|\{\}|\[\]|\d{1,5}),?$/,
];

/** The ways in which programs are likely to print these secrets. */
export function formsOf(secrets: Buffer[]): Forms {
  const forms: Forms = { exact: new Set(), wrapped: new Set() };
  for (const given of secrets) {
    const value = Buffer.from(trimmed(given));
    if (value.length < LIMITS.leastMaskedBytes) continue;
    addPlain(forms, value);
    addEncoded(forms, value, given);
    const fields = [...fieldsOf(value)];
    for (const field of fields) addPlain(forms, field.value);
    for (const field of fields.filter(({ isTelling }) => isTelling).slice(0, MOST_ENCODED_FIELDS))
      addEncoded(forms, field.value);
  }
  return forms;
}

function addPlain({ exact }: Forms, value: Buffer): void {
  for (const form of [value.toString("latin1"), ...linesOf(value)]) exact.add(form);
}

function addEncoded({ exact, wrapped }: Forms, value: Buffer, given = value): void {
  const dialects = value.length > LONGEST_WITH_DIALECTS ? 1 : undefined;
  for (const escaped of [jsonEscaped, urlEscaped])
    for (const form of escaped(value).slice(0, dialects)) exact.add(form);
  for (const form of base64Of(value, given)) wrapped.add(form).add(urlSafe(form));
}

function linesOf(value: Buffer): string[] {
  return value
    .toString("latin1")
    .split(/[\r\n]/)
    .map((line) => Buffer.from(trimmed(Buffer.from(line, "latin1"))).toString("latin1"))
    .filter((line) => line.length >= LEAST_PART && /[A-Za-z0-9\x80-\xff]/.test(line))
    .filter((line) => !STRUCTURE.some((pattern) => pattern.test(line)));
}

/** The strings that a job may pick out of a JSON secret, and that are worth hiding. */
function* fieldsOf(json: Buffer): Generator<{ value: Buffer; isTelling: boolean }> {
  // It grows as it is walked, since JSON can nest deeper than calls can.
  const entries: [outerKey: string, key: string, part: unknown][] = [["", "", parsed(json)]];
  for (const [outerKey, key, part] of entries) {
    if (typeof part === "object" && part !== null)
      for (const entry of Object.entries(part)) entries.push([key, ...entry]);
    if (typeof part !== "string") continue;
    const value = Buffer.from(trimmed(Buffer.from(part)));
    // `terraform output -json` puts each output under "value".
    const isTelling = TELLING_KEY.test(key === "value" ? outerKey : key) || TELLING_COLLECTION.test(outerKey);
    if (value.length >= (isTelling ? LEAST_PART : LEAST_UNTELLING_FIELD)) yield { value, isTelling };
  }
}

function parsed(json: Buffer): unknown {
  try {
    // Unlike `toString`, this drops a byte order mark.
    return JSON.parse(new TextDecoder().decode(json));
  } catch {
    return undefined;
  }
}

/** As JavaScript, Go, Python, PHP and Terraform write it. */
function jsonEscaped(value: Buffer): string[] {
  const plain = JSON.stringify(value.toString()).slice(1, -1);
  const unicode = (char: string) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const ascii = plain.replace(/[^ -~]/g, unicode);
  const go = plain.replace(/[<>&\u2028\u2029]/g, unicode);
  const forms = [plain, go, ascii, ascii.replaceAll("/", "\\/"), plain.replace(/([$%])\{/g, "$1$1{")];
  return forms.map((form) => Buffer.from(form).toString("latin1"));
}

/** Encoders differ in what they leave as it is, in how they write a space, and in the case of the digits. */
function urlEscaped(value: Buffer): string[] {
  const text = value.toString("latin1");
  const percent = (char: string) => `%${char.charCodeAt(0).toString(16).padStart(2, "0")}`;
  const escaping = (unsafe: RegExp) => text.replace(unsafe, (char) => percent(char).toUpperCase());
  const strict = /[^\w.~-]/g;
  return [
    ...[strict, /[^\w.~!*'()-]/g, /[^\w.~/-]/g, /[^\w.~!*'();/?:@&=+$,#-]/g].map(escaping),
    ...[strict, /[^\w.*-]/g].map((unsafe) => escaping(unsafe).replaceAll("%20", "+")),
    text.replace(strict, percent),
  ];
}

/** By itself, and at each of its three alignments in something longer, less the characters shared with neighbours. */
function base64Of(value: Buffer, given: Buffer): string[] {
  const alone = [value, given, Buffer.concat([value, Buffer.from("\n")])].map((bytes) => bytes.toString("base64"));
  const within = [0, 1, 2].map((before) =>
    Buffer.concat([Buffer.alloc(before), value])
      .toString("base64")
      .slice(Math.ceil((before * 4) / 3), Math.floor(((before + value.length) * 4) / 3)),
  );
  return [...alone, ...within];
}

function urlSafe(base64: string): string {
  return base64.replaceAll("+", "-").replaceAll("/", "_");
}
