import type { ErrorCode, YAMLError } from "yaml";
import { truncate } from "../text.js";

export const TOO_DEEP = "this is nested too deep; flatten it";
export const NO_BREAK_SPACE = "this line has a no-break space, as copied from a web page; type a plain one";
const TAB = "this line is indented with a tab, which YAML does not allow; use spaces";

const BY_CODE: Partial<Record<ErrorCode, string>> = {
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation here, and put quotes around a value that has ": " in it',
  MULTILINE_IMPLICIT_KEY: 'expected "KEY: VALUE", with a space after the colon; check the indentation too',
  MULTIPLE_DOCS: "the file must be one YAML document; remove this ---",
  RESOURCE_EXHAUSTION: TOO_DEEP,
  TAB_AS_INDENT: TAB,
};

/**
 * The parser's messages use the terms of YAML's grammar and often describe a consequence, so the line is first checked
 * for common mistakes.
 */
export function explainSyntaxError({ code, message }: YAMLError, line: string, isJson: boolean): string {
  if (/^ *\t/.test(line) && !isJson) return TAB;
  if (/[\u00a0\u2007\u202f]/.test(line)) return NO_BREAK_SPACE;
  if (/^\s*```/.test(line)) return "this line is Markdown; remove it, and the one that closes it";
  if (/^\s*\/[/*]/.test(line)) return "a comment starts with #; change it, or remove it";
  const words = truncate(message, 200).replace(/^./, (first) => first.toLowerCase());
  return BY_CODE[code] ?? `${words}; check the indentation, quotes and brackets`;
}
