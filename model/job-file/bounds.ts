import { CST, Lexer } from "yaml";
import { TOO_DEEP } from "./syntax.js";

export const MAX_DEPTH = 20;
const MAX_TOKENS = 400_000;
const FREE_TOKENS = new Set(["space", "newline", "comment", "scalar", "doc-mode", "flow-error-end"]);

/**
 * Finds input that would cost the parser far more time and memory than its size suggests. It runs only the cheap lexer.
 */
export function findExceededLimit(source: string): { line: number; problem: string } | undefined {
  let line = 1;
  let tokens = 0;
  let brackets = 0;
  let dashes = 0;
  let isScalarNext = false;
  for (const token of new Lexer().lex(source)) {
    const type: string | null = isScalarNext ? null : CST.tokenType(token);
    isScalarNext = type === "scalar";
    if (type === "flow-seq-start" || type === "flow-map-start") brackets++;
    if (type === "flow-seq-end" || type === "flow-map-end") brackets = Math.max(0, brackets - 1);
    if (type === "seq-item-ind" || type === "explicit-key-ind") dashes++;
    if (type === "newline") dashes = 0;
    if (!FREE_TOKENS.has(type ?? "")) tokens++;
    if (brackets + dashes > MAX_DEPTH + 1) return { line, problem: TOO_DEEP };
    if (tokens > MAX_TOKENS)
      return { line, problem: `the file passes the limit of ${MAX_TOKENS} keys, values and marks; split it` };
    for (let at = token.indexOf("\n"); at >= 0; at = token.indexOf("\n", at + 1)) line++;
  }
  return undefined;
}
