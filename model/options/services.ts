import { hookOption, option } from "./option.js";
import * as types from "./value-types.js";

export const SERVICE_OPTIONS = [
  option({
    name: "port",
    plural: "ports",
    many: "list",
    help: "a TCP port that it listens on, for job forward",
    type: types.wholeNumber(1, 65_535),
    field: "ports",
    set: ({ spec }, port) => spec.ports.push(port),
  }),
  option({
    name: "ready",
    help: "how to tell that it is ready: tcp:PORT, or http://localhost:PORT/PATH",
    onlyOnce: true,
    type: types.PROBE,
    field: "ready",
  }),
  hookOption({
    name: "after-start",
    help: "a shell line to run beside the command, once that has started",
    field: "afterStart",
  }),
  hookOption({
    name: "before-stop",
    help: "a shell line to run beside the command, before the stop signal",
    field: "beforeStop",
  }),
];
