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
const TELLING_KEY = /secret|pass|token|key|credential|auth$/i;
const STRUCTURE = /^-----(BEGIN|END) [A-Z ]+-----$|[:{[]$|^"[^"]*": *(true|false|null|""|\{\}|\[\]|\d{1,5}),?$/;
const JSON_FIELD = /"([\w.-]{1,100})"\s*:\s*("(?:[^"\\]|\\.)*")/g;

/** The ways in which programs are likely to print these secrets. */
export function formsOf(secrets: Buffer[]): Forms {
  const forms: Forms = { exact: new Set(), wrapped: new Set() };
  for (const given of secrets) {
    const value = Buffer.from(trimmed(given));
    if (value.length < LIMITS.leastMaskedBytes) continue;
    const dialects = value.length > LONGEST_WITH_DIALECTS ? 1 : undefined;
    const escaped = [...jsonEscaped(value).slice(0, dialects), ...urlEscaped(value).slice(0, dialects)];
    const parts = [value, ...fieldsOf(value)].flatMap(linesOf);
    for (const form of [value.toString("latin1"), ...escaped, ...parts]) forms.exact.add(form);
    for (const form of base64Of(value, given)) forms.wrapped.add(form).add(urlSafe(form));
  }
  return forms;
}

function linesOf(value: Buffer): string[] {
  return value
    .toString("latin1")
    .split(/[\r\n]/)
    .map((line) => Buffer.from(trimmed(Buffer.from(line, "latin1"))).toString("latin1"))
    .filter((line) => line.length >= LEAST_PART && /[A-Za-z0-9\x80-\xff]/.test(line) && !STRUCTURE.test(line));
}

/** What a job may pick out of a JSON secret and print by itself. */
function fieldsOf(value: Buffer): Buffer[] {
  const text = value.toString();
  try {
    JSON.parse(text);
    return [...text.matchAll(JSON_FIELD)].flatMap(([, key = "", literal = ""]) => {
      const field = Buffer.from(JSON.parse(literal) as string);
      return TELLING_KEY.test(key) || field.length >= LEAST_UNTELLING_FIELD ? [field] : [];
    });
  } catch {
    return [];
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
