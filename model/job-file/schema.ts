import type { JobOption } from "../options/option.js";
import { JOB_OPTIONS } from "../options/options.js";
import { ANY_TEXT, type JsonSchema } from "../options/value-types.js";
import { IGNORED_KEY } from "./keys.js";

const NULL = { type: "null" };
const JOB = { $ref: "#/definitions/job" };
const CLOSED = { patternProperties: { [IGNORED_KEY.source]: true }, additionalProperties: false };

/** Builds the JSON Schema for editors. It has the spellings that the docs use, and Muster itself accepts more. */
export function buildJobFileSchema(): JsonSchema {
  const run = {
    description: "a shell line or script, or a list of the program and its exact arguments",
    anyOf: [
      { ...ANY_TEXT, minLength: 1 },
      { type: "array", minItems: 1, items: { anyOf: [ANY_TEXT, { const: {} }] } },
    ],
  };
  const shell = {
    description: "the interpreter of `run` and the hooks, with its options (default: a #! line, or /bin/sh)",
    anyOf: [{ type: "string", minLength: 1 }, NULL],
  };
  const options = JOB_OPTIONS.flatMap((option) => [
    [option.name, { description: option.help, anyOf: [...listForms(option), NULL] }],
    ...(option.plural ? [[option.plural, { $ref: `#/definitions/job/properties/${option.name}` }]] : []),
  ]);
  return {
    $schema: "http://json-schema.org/draft-07/schema#",
    title: "Muster job file",
    type: "object",
    required: ["jobs"],
    properties: {
      defaults: {
        description: "what every job has unless it says otherwise",
        anyOf: [{ allOf: [JOB, { type: "object", properties: { name: false } }] }, NULL],
      },
      jobs: {
        description: "the jobs, by name",
        anyOf: [
          { type: "object", minProperties: 1, additionalProperties: { anyOf: [JOB, NULL] } },
          { type: "array", minItems: 1, items: { allOf: [JOB, { type: "object", required: ["name"] }] } },
        ],
      },
    },
    ...CLOSED,
    definitions: { job: { type: "object", properties: { run, shell, ...Object.fromEntries(options) }, ...CLOSED } },
  };
}

function listForms({ many, type: { schema, joinList } }: JobOption): JsonSchema[] {
  if (!many) return [schema];
  if (many === "list") return [schema, { type: "array", items: schema }];
  const pair = { type: "string", pattern: "^[^=]+=" };
  const lists = joinList ? [{ type: "array", minItems: 1, items: schema }] : [];
  const values = [schema, ...lists, ...(many === "map" ? [NULL] : [])];
  return [{ type: "object", additionalProperties: { anyOf: values } }, { type: "array", items: pair }, pair];
}
