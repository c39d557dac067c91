// Rewrites the part of docs/cli.md below its marker, from the commands' own declarations.
import { readFileSync, writeFileSync } from "node:fs";
import type { Command, Option } from "commander";
import { isConnectionOption } from "../cli/flags/remote.js";
import { createProgram } from "../cli/program.js";
import { OPTIONS_BY_HEADING } from "../model/options/options.js";

const PAGE = new URL("../docs/cli.md", import.meta.url);
const MARKER = "<!-- The rest of this page is written by `npm run generate`. -->";

const { commands } = await createProgram();
const [prose] = readFileSync(PAGE, "utf8").split(MARKER);
writeFileSync(PAGE, `${prose}${MARKER}\n\n${commands.flatMap(sections).join("\n\n")}\n`);

function sections(command: Command): string[] {
  const below = command.commands.flatMap(sections);
  if (command.commands.length > 0 && command.options.length === 0) return below;
  const usage = command.usage().replace("[options]", "").replace("[command]", "").trim();
  const heading = `### \`${[...pathOf(command), usage].join(" ").trim()}\``;
  if (command.name() === "dev")
    return [`${heading}\n\n${command.description()} It takes the flags of \`muster server\`, and has 4 slots.`];
  const rows = command.options.filter((option) => !isListedElsewhere(option, command) && !option.hidden).map(row);
  const table = rows.length > 0 ? ["", "| Flag | Meaning |", "|---|---|", ...rows] : [];
  return [[heading, "", command.description(), ...table].join("\n"), ...below];
}

function isListedElsewhere(option: Option, command: Command): boolean {
  const isFlagOfRun = (option.helpGroupHeading ?? "") in OPTIONS_BY_HEADING && command.name() !== "run";
  return isFlagOfRun || isConnectionOption(option) || option.long === "--json";
}

function row({ flags, description, defaultValue, defaultValueDescription }: Option): string {
  const fallback = defaultValueDescription ?? defaultValue;
  const meaning = description.replace(/ \[(MUSTER_\w+)\]$/, " (`$1`)");
  return `| \`${flags.replaceAll("|", "\\|")}\` | ${meaning}${fallback === undefined ? "" : `; default \`${fallback}\``} |`;
}

function pathOf(command: Command | null): string[] {
  return command ? [...pathOf(command.parent), command.name()] : [];
}
