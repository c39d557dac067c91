import { create } from "@bufbuild/protobuf";
import { expect, it } from "vitest";
import * as api from "../../../../../client/index.js";
import { toUser } from "../../../../../server/base/access/callers.js";
import { authorize } from "../../../../../server/base/access/permissions.js";
import { validate } from "../../../../../server/transport/api/validate.js";
import { describeField } from "../../../../../server/transport/api/wire/violations.js";

const services = Object.values(api).filter((value) => value.kind === "service");
const job = { kind: { case: "command", value: { argv: ["true"] } } };

it.each([
  [[{ ...job, timeout: { seconds: 0n } }], "jobs[0].timeout", "the timeout must be from 1ms to 365d"],
  [[job, { ...job, group: { name: "" } }], "jobs[1].group.name", "the group's name of job 2 must not be empty"],
  [[{ ...job, ports: [1, 0] }], "jobs[0].ports[1]", "entry 2 in the list of ports must be from 1 to 65535"],
  [[{ ...job, env: { "a.b": "\0" } }], "jobs[0].env[a.b]", '"a.b" in the environment must not contain a NUL character'],
  [[], "jobs", "the list of jobs must not be empty"],
])("words the mistake for people, and gives programs its field, case %#", async (jobs, field, message) => {
  const schema = api.SubmitJobsRequestSchema;
  const error = await validate(schema, create(schema, { jobs })).catch((error) => error);
  expect([error.rawMessage, api.refusedField(error)]).toEqual([message, field]);
});

it("has words for every field of every request", () => {
  const listPaths = (schema, prefix = "") =>
    schema.fields.flatMap(({ name, message, fieldKind }) => {
      const path = prefix + name + (fieldKind === "list" ? "[1]" : "");
      return [path, ...(message?.typeName.startsWith("muster.") ? listPaths(message, `${path}.`) : [])];
    });
  const paths = services.flatMap(({ methods }) => methods.flatMap(({ input }) => listPaths(input)));
  expect(paths.length).toBeGreaterThan(200);
  expect(paths.map(describeField).filter((words) => !/^[A-Za-z0-9' ]+$/.test(words))).toEqual([]);
});

it("names the action, and no RPC, when it refuses a role", () => {
  const viewer = toUser({ role: "viewer", pools: null });
  expect(() => authorize(viewer, api.TerraformService.method.readState)).toThrow(
    "] reading a state needs an operator's token, and this one has the role viewer",
  );
  const operator = toUser({ role: "operator", pools: null });
  expect(() => authorize(operator, api.JobService.method.deleteJobs)).toThrow("] deleting jobs needs an admin's token");
});
