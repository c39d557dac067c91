import { toWhen, WHEN_NAMES } from "../needs.js";
import { option } from "./option.js";
import { choice, SWITCH } from "./value-types.js";

const WHEN_TYPE = choice("outcome", WHEN_NAMES);

const WHEN = option({
  name: "when",
  help: "run after the success of all that it needs, after a failure among them, or always (default: success)",
  needsOption: "needs",
  type: WHEN_TYPE,
  field: "when",
  set: ({ spec }, name) => {
    spec.when = toWhen(name);
  },
});

export const GRAPH_OPTIONS = [
  // The default may be spelled out even on a job that needs nothing.
  { ...WHEN, read: (text: string) => (WHEN_TYPE.parse(text) === "success" ? [] : WHEN.read(text)) },
  option({
    name: "allow-failure",
    help: "if it goes wrong, let its pipeline and the jobs that need it go on",
    type: SWITCH,
    field: "allowFailure",
  }),
  option({
    name: "approve",
    help: "wait, without holding a slot, for: muster job approve",
    type: SWITCH,
    field: "approve",
  }),
];
