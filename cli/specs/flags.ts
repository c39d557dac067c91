import { type Command, Option } from "commander";
import { buildJob, type GivenOption } from "../../model/options/build.js";
import type { JobEdit, JobOption } from "../../model/options/option.js";
import { OPTIONS_BY_HEADING } from "../../model/options/options.js";
import { describeAmbiguity, findAmbiguousArgument } from "../../model/spec/placeholders.js";
import { onlyOnce, parser, withCompletions } from "../flags/values.js";
import type { RequestedJob } from "../submitting/submit.js";
import { UsageError } from "../terminal/failure.js";
import { LocalFiles } from "./local-files.js";

class JobFlag extends Option {
  constructor(readonly option: JobOption) {
    const { name, short, type, help, many } = option;
    const flags = [short && `-${short},`, `--${name}`, type.placeholder && `<${type.placeholder}>`];
    super(flags.filter(Boolean).join(" "), many ? `${help}; may be repeated` : help);
    if (!type.placeholder) return;
    // Commander stores the texts for later. They are parsed here too, so that a mistake is reported with its flag.
    const collect = (text: string, before: string[] = []) => {
      if (option.onlyOnce) onlyOnce(String)(text, before[0]);
      const texts = many ? [...before, text] : [text];
      parser(() => readAll(option, texts))(text);
      return texts;
    };
    this.argParser(withCompletions(Array.isArray(type.schema.enum) ? type.schema.enum : [], collect));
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

export function readGivenFlags(command: Command): Map<JobOption, GivenOption> {
  const given = new Map<JobOption, GivenOption>();
  for (const flag of command.options) {
    const value: string[] | boolean | undefined = command.getOptionValue(flag.attributeName());
    if (!(flag instanceof JobFlag) || value === undefined) continue;
    const edits = readAll(flag.option, typeof value === "boolean" ? [String(value)] : value);
    given.set(flag.option, { edits, createError: (message) => new UsageError(message) });
  }
  return given;
}

export async function buildJobFromFlags(command: Command, argv: string[]): Promise<RequestedJob> {
  const job = await buildJob(argv, readGivenFlags(command), {
    files: new LocalFiles("."),
    formatName: (name) => `--${name}`,
  });
  const ambiguous = findAmbiguousArgument(job.spec);
  if (ambiguous !== undefined) throw new UsageError(describeAmbiguity(ambiguous));
  return job;
}

function readAll(option: JobOption, texts: string[]): JobEdit[] {
  const earlier = new Map<string, unknown>();
  return texts.flatMap((text) => option.read(text, earlier));
}
