import { type Sql, sql } from "../db/sql.js";

/** Whether any of the columns has this text in it, in any letter case. */
export function anyHas(columns: Sql[], text: string): Sql {
  const pattern = [...text].map(eitherCase).join("");
  return sql`(${columns.map((column) => sql`${column} ~ ${pattern}`).reduce((any, next) => sql`${any} or ${next}`)})`;
}

export function jobHas(text: string): Sql {
  return anyHas([sql`name`, sql`id`, sql`agent_name`, sql`submitted_by`], text);
}

/** ILIKE would fold only ASCII in a database whose locale is C. Written by its number, no character is special. */
function eitherCase(character: string): string {
  const forms = [...new Set([character, character.toLowerCase(), character.toUpperCase()])];
  const numbers = forms.filter((form) => [...form].length === 1).map((form) => form.codePointAt(0) ?? 0);
  return `[${numbers.map((number) => `\\U${number.toString(16).padStart(8, "0")}`).join("")}]`;
}
