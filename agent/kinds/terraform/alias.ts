// A plan may hold absolute paths, from `abspath` or `path.cwd`, and its apply runs in another folder. The engines take
// their folder's path from PWD, so both jobs reach theirs through a link whose name depends only on the plan.
import { readlink, unlink } from "node:fs/promises";
import type { Site } from "../kind.js";
import { askedOf } from "./job.js";
import { shell } from "./shell.js";

// Each step makes the link, since a sandbox gives each its own /tmp. With exec, no shell is left to catch a signal.
const SCRIPT = `alias=$1 folder=$2 root=$3 needed=$4 output=$5; shift 5
if { command -p rm -f "$alias" && command -p ln -sn "$folder" "$alias"; } 2>/dev/null && [ "$alias" -ef "$folder" ]
then export PWD="$alias/$root"
elif [ -n "$needed" ]; then
  echo "muster: the plan holds paths under $alias, where no link can be made; let jobs write to /tmp" >&2; exit 125
fi
[ -z "$output" ] || exec >"$output"
exec "$@"`;

export function aliasOf({ spec, key }: Site): string {
  return `/tmp/muster-${askedOf(spec).planId || key.replace(/\.\d+$/, "")}`;
}

/** `needed` makes the step fail where there can be no link. `output` is a file for its stdout. */
export function underAlias(site: Site, root: string, argv: string[], { needed = false, output = "" } = {}): string[] {
  return shell(SCRIPT, [aliasOf(site), site.folder, root, needed ? "yes" : "", output, ...argv]);
}

export async function removeAlias(site: Site): Promise<void> {
  const alias = aliasOf(site);
  if ((await readlink(alias).catch(() => undefined)) === site.folder) await unlink(alias).catch(() => {});
}
