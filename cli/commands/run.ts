import type { Command } from "commander";
import { addRemoteCommand } from "../flags/remote.js";
import { nonEmpty } from "../flags/values.js";
import { addJobFlags, buildJobFromFlags } from "../specs/flags.js";
import { chooseInteractive } from "../specs/stdin.js";
import { type SubmitFlags, submitAndFollow } from "../submitting/submit.js";
import { UsageError } from "../terminal/failure.js";

export function addRunCommand(program: Command): void {
  const command = addRemoteCommand(
    program,
    "run",
    "Run a command on an agent, with no shell, and follow it. Ctrl-C cancels, twice forces.",
  )
    .usage("[options] -- <command> [args...]")
    .argument("[command...]")
    .option("-i, --interactive", "pass stdin on to it")
    .option("-t, --tty", "with -i, give it a terminal, as for a shell")
    .passThroughOptions();
  addJobFlags(addSubmitFlags(command)).action(run);
}

export function addSubmitFlags(command: Command): Command {
  return command
    .option("-d, --detach", "print the ID of each job or batch, and return at once")
    .option("--dry-run", "show what would be sent and where it could run, and submit nothing")
    .option("--idempotency-key <key>", "the same key gives the same jobs, and not new ones", nonEmpty);
}

async function run(argv: string[], flags: SubmitFlags, command: Command): Promise<void> {
  if (!argv[0]) throw new UsageError("there is no command to run; give one, as in: muster run -- echo hello");
  const job = await buildJobFromFlags(command, argv);
  job.spec.interactive = chooseInteractive(flags);
  await submitAndFollow(command, flags, [job]);
}
