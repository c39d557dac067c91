// Reads a CSV file whose first row names variables, and whose other rows each give one member's values.

import { CsvError, type Options, parse } from "csv-parse/sync";
import { UsageError } from "../errors.js";
import { LIMITS } from "../limits.js";
import { createFileError, getDisplayName } from "../readers/text.js";
import { counted } from "../units.js";
import { findNamesProblem, isVariableName, type Sweep } from "./items.js";

interface Row {
  cells: string[];
  line: number;
}

const DELIMITERS = [",", ";", "\t", "|"];
const MAX_TITLE_ROWS = 10;
const TOTAL_LABEL = /^(Total|TOTAL|Grand [Tt]otal):?$/;
const NUMBER = /^[-+]?[\d.,]*\d(e[-+]?\d+)?$/i;
const UNIT_IN_BRACKETS = /^(\([^\d,]+\)|\[[^\d,"']+\])$/;
// Sweeps often list such a word first among a column's numbers.
const STANDS_FOR_NUMBER = /^(none|null|nan|-?inf|auto|default|off|false|all|latest|lts)$/i;
// A matrix may set these on purpose, but a spreadsheet's column has such a name by accident.
const JOB_ENVIRONMENT = /^(HOME|USER|SHELL|LANG|TZ|IFS|ENV|BASH_ENV|(LD|DYLD)_\w+)$/;

export function parseRows(file: string, document: string): Sweep {
  // Excel takes a first line such as sep=; for the delimiter. The header shows that too, so the line is only blanked.
  const text = document.replace(/^"?sep=."?(?=\n)/i, "");
  const all = splitRows(file, text, { delimiter: chooseDelimiter(file, text) });
  const [header, ...rows] = all.slice(findHeader(all));
  if (!header || rows.length === 0) {
    const remedy = "name the variables in its first row, and give each member a row below";
    throw new UsageError(`${getDisplayName(file)} has no rows of values; ${remedy}`);
  }
  const variables = header.cells.filter((name) => name !== "");
  const inherited = variables.find((name) => JOB_ENVIRONMENT.test(name));
  const problem =
    findNamesProblem(variables) ?? (inherited && `${inherited} would replace a variable of the system; rename it`);
  if (problem) {
    const ifTitle = variables.every(isVariableName) ? "" : "; if the row is a title, remove it";
    throw createFileError(file, header.line, `this row names the variables, and ${problem}${ifTitle}`);
  }
  for (const row of rows) {
    const problem = findRowProblem(row, header);
    if (problem) throw createFileError(file, row.line, problem);
  }
  const [first, ...others] = rows;
  if (first && looksLikeHeading(first, others)) {
    const remedy = "keep only the row of names, or if this is a member, move it down";
    throw createFileError(file, first.line, `this row looks like units, or like names below a title; ${remedy}`);
  }
  const last = rows.length > 2 ? rows.at(-1) : undefined;
  if (last && TOTAL_LABEL.test(last.cells.find((cell) => cell !== "") ?? ""))
    throw createFileError(file, last.line, "this row looks like a total; remove it, or if it is a member, move it up");
  return { variables, rows: rows.map(({ cells }) => cells.filter((_, column) => header.cells[column])) };
}

/** No variable's name holds a delimiter, so the right one is that which splits the most names off the header. */
function chooseDelimiter(file: string, text: string): string | undefined {
  const scores = DELIMITERS.map((delimiter) => {
    const rows = splitRows(file, text, { delimiter, to: MAX_TITLE_ROWS + 1, skip_records_with_error: true });
    const index = findHeader(rows);
    const names = rows[index]?.cells.filter((name) => name !== "") ?? [];
    return { delimiter, index, isValid: names.every(isVariableName), width: rows[index]?.cells.length ?? 0 };
  });
  const [best] = scores
    .filter(({ width }) => width > 1)
    .sort((a, b) => Number(b.isValid) - Number(a.isValid) || a.index - b.index || b.width - a.width);
  return best?.delimiter;
}

/** Skips titles and notes above the header. Each is a lone cell that could not name a variable. */
function findHeader(rows: Row[]): number {
  const first = rows.slice(0, MAX_TITLE_ROWS + 1).map(({ cells }) => cells.filter((cell) => cell !== ""));
  const index = first.findIndex((cells) => cells.length > 1 || cells.some(isVariableName));
  return (first[index]?.length ?? 0) > 1 ? index : 0;
}

/** Units and names show as words in every column that otherwise holds only numbers, or as words in brackets. */
function looksLikeHeading({ cells }: Row, others: Row[]): boolean {
  if (others.length === 0) return false;
  const findCellsAbove = (isValue: (cell: string) => boolean) =>
    cells.filter((cell, column) => cell !== "" && others.every((row) => isValue(row.cells[column] ?? "")));
  const aboveNumbers = findCellsAbove((cell) => NUMBER.test(cell));
  if (aboveNumbers.length > 0) return aboveNumbers.every((cell) => !NUMBER.test(cell) && !STANDS_FOR_NUMBER.test(cell));
  const aboveWords = findCellsAbove((cell) => !/^[([]/.test(cell));
  return aboveWords.length > 0 && aboveWords.every((cell) => UNIT_IN_BRACKETS.test(cell));
}

function findRowProblem({ cells }: Row, header: Row): string | undefined {
  const unnamed = cells.findIndex((cell, column) => cell !== "" && !header.cells[column]);
  if (unnamed >= 0) {
    const remedy = "name it, put quotes around a value that has a delimiter, or remove a title above the names";
    return `column ${unnamed + 1} has a value here, but no name on line ${header.line}; ${remedy}`;
  }
  const columns = header.cells.findLastIndex((name) => name !== "") + 1;
  if (cells.length < columns)
    return `this row has ${counted(cells.length, "value")}, and line ${header.line} names ${columns}; complete or remove it`;
  if (columns > 1 && header.cells.every((name, column) => name === (cells[column] ?? "")))
    return `this row repeats the names of line ${header.line}; remove it`;
  return undefined;
}

function splitRows(file: string, text: string, options: Options): Row[] {
  const rows: Row[] = [];
  let lastLine = 0;
  try {
    parse(text, {
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      skip_empty_lines: true,
      skip_records_with_empty_values: true,
      trim: true,
      max_record_size: LIMITS.stringBytes,
      ...options,
      on_record(cells: string[], { lines }) {
        if (rows.length > LIMITS.jobsPerSubmission)
          throw createFileError(file, lines, `a batch has ${LIMITS.jobsPerSubmission} rows at most; split the file`);
        rows.push({ cells, line: lines });
        lastLine = lines;
        return undefined;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const problem =
      error.code === "CSV_MAX_RECORD_SIZE"
        ? `this row is longer than the limit of ${LIMITS.stringBytes} bytes, or a quote in it is never closed`
        : 'a quoted value in this row does not end at a delimiter; close its quote, and write "" for one inside it';
    throw createFileError(file, lastLine + 1, problem);
  }
  return rows;
}
