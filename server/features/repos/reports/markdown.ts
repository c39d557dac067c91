import { printable, truncate } from "../../../../model/text.js";

/**
 * Puts anyone's text into a comment as code on one line, where it can be no markup and pings nobody, also in a table's
 * cell. A forge that looks for mentions in the raw text finds none either, since an invisible mark follows each `@`.
 */
export function toCodeSpan(text: string, maxLength = 200): string {
  const inert = truncate(printable(text), maxLength)
    .replace(/[\u2028\u2029]/g, " ")
    .replace(/`+/g, "`")
    .replaceAll("|", "\u2223")
    .replaceAll("@", "@\u2060");
  // Only a run of exactly as many backticks ends a span, and the text now has no two in a row.
  return inert.includes("`") ? `\`\` ${inert.trim()} \`\`` : `\`${inert.trim() || " "}\``;
}
