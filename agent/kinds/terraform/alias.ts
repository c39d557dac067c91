// A plan may hold absolute paths, from `abspath` or `path.cwd`, and its apply runs in another folder. The engines take
// their folder's path from PWD, so both jobs reach theirs through a link whose name depends only on the plan.
// TMPDIR gets a link too: a provider listens on a socket there, whose path may have only about 100 bytes.
import { readlink, unlink } from "node:fs/promises";
import { workFoldersOf } from "../../attempts/folders.js";
import type { Site } from "../kind.js";
import { askedOf } from "./job.js";
import { shell } from "./shell.js";

// Each step makes the links, since a sandbox gives each its own /tmp. With exec, no shell is left to catch a signal.
const SCRIPT = `alias=$1 folder=$2 root=$3 needed=$4 output=$5 temp_alias=$6 temp=$7; shift 7
link() { { command -p rm -f "$2" && command -p ln -sn "$1" "$2"; } 2>/dev/null && [ "$2" -ef "$1" ]; }
if [ "$TMPDIR" = "$temp" ] && link "$temp" "$temp_alias"; then export TMPDIR="$temp_alias"; fi
if link "$folder" "$alias"; then export PWD="$alias/$root"
elif [ -n "$needed" ]; then
  echo "muster: the plan holds paths under $alias, where no link can be made; let jobs write to /tmp" >&2; exit 125
fi
[ -z "$output" ] || exec >"$output"
exec "$@"`;

export function aliasOf({ spec, key }: Site): string {
  return `/tmp/muster-${askedOf(spec).planId || key.replace(/\.\d+$/, "")}`;
}

export function tempAliasOf({ key }: Site): string {
  return `/tmp/muster-tmp-${key}`;
}

/** `needed` makes the step fail where there can be no link. `output` is a file for its stdout. */
export function underAlias(site: Site, root: string, argv: string[], { needed = false, output = "" } = {}): string[] {
  const settings = [aliasOf(site), site.folder, root, needed ? "yes" : "", output, tempAliasOf(site), site.temp];
  return shell(SCRIPT, [...settings, ...argv]);
}

export async function removeAliases(site: Site): Promise<void> {
  await removeLink(aliasOf(site), site.folder);
  await removeLink(tempAliasOf(site), workFoldersOf(site.key).temp);
}

async function removeLink(path: string, target: string): Promise<void> {
  if ((await readlink(path).catch(() => undefined)) === target) await unlink(path).catch(() => {});
}
