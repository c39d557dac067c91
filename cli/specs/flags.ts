import { type Command, Option } from "commander";
import { UsageError } from "../failure.js";
import type { WantedJob } from "../submitting.js";
import { offering, parser } from "../values.js";
import { buildJob, type Given } from "./build.js";
import type { Edit, JobOption } from "./option.js";
import { OPTIONS_BY_HEADING } from "./options.js";
import { Sources } from "./sources.js";

class JobFlag extends Option {
  constructor(readonly option: JobOption) {
    const { name, short, kind, help, many } = option;
    const flags = [short && `-${short},`, `--${name}`, kind.placeholder && `<${kind.placeholder}>`];
    super(flags.filter(Boolean).join(" "), many ? `${help}; may be repeated` : help);
    if (!kind.placeholder) return;
    const collect = (text: string, before: Edit[] = []) => [...(many ? before : []), ...parser(option.read)(text)];
    this.argParser(offering(Array.isArray(kind.schema.enum) ? kind.schema.enum : [], collect));
  }
}

export function addJobFlags(command: Command): Command {
  for (const [heading, options] of Object.entries(OPTIONS_BY_HEADING)) {
    for (const option of options) {
      command.addOption(new JobFlag(option).helpGroup(heading));
      if (option.helpWhenOff)
        command.addOption(new Option(`--no-${option.name}`, option.helpWhenOff).helpGroup(heading));
    }
  }
  return command;
}

export function givenJobFlags(command: Command): Map<JobOption, Given> {
  const givens = new Map<JobOption, Given>();
  for (const flag of command.options) {
    const value: Edit[] | boolean | undefined = command.getOptionValue(flag.attributeName());
    if (!(flag instanceof JobFlag) || value === undefined) continue;
    const edits = typeof value === "boolean" ? flag.option.read(String(value)) : value;
    givens.set(flag.option, { edits, mistake: (message) => new UsageError(message) });
  }
  return givens;
}

export function jobFromFlags(command: Command, argv: string[]): Promise<WantedJob> {
  return buildJob(argv, givenJobFlags(command), { sources: new Sources("."), spell: (name) => `--${name}` });
}
