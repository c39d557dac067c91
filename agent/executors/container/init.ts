// Defines the shell function `remains`, which says whether any of the job's processes is left. A side step, whose
// session is led from outside the container, does not count: it ends with the job, and one such as an interactive shell
// would ignore the stop signal for the whole grace period.
const REMAINS_FUNCTION = `look() { read -r line <"$1/stat" && set -- \${line##*") "} && state=$1 parent=$2 session=$4; }
remains() {
  for each in /proc/[0-9]*; do
    [ "$each" != /proc/1 ] && look "$each" && [ "$state" != Z ] || continue
    [ "$session" != 1 ] && look "/proc/$session" && [ "$parent" = 0 ] || return 0
  done
  return 1
}`;

/** Where a container has the file for its usage. */
export const USAGE_MOUNT = "/.muster-usage";

// A process from outside the container is listed as 0. The cgroup is then not its own, and nor are the figures.
const READ_VERSION_2 = `read -r _ used <cpu.stat && {
    while read -r pid; do [ "$pid" != 0 ] || exit; done <cgroup.procs
    read -r peak <memory.peak || peak=0
  }`;
const READ_VERSION_1 = `read -r peak <memory/memory.max_usage_in_bytes && read -r used <cpuacct/cpuacct.usage && used=\${used%???}`;

/** A container's cgroup is gone when the engine says that it has ended, so it is read from inside. */
function buildUsageScript(isRootless: boolean): string {
  // Under version 1, a rootless container has no cgroup, and sees its user's.
  const read = isRootless ? READ_VERSION_2 : `{ ${READ_VERSION_2}; } || { ${READ_VERSION_1}; }`;
  return `(cd /sys/fs/cgroup && { ${read}; } && echo "$used $peak" >${USAGE_MOUNT})`;
}

/**
 * Returns the script for the first process of a container whose image has a shell. The job's command must not be the
 * first process, because the kernel drops every signal for which that has no handler, and its exit kills all the rest.
 * The engines have an init of their own, but Podman's is often not installed, and neither waits for a program that is
 * still cleaning up after its shell has died.
 */
export function buildInitScript(restoreScript: string, isRootless: boolean): string {
  return [
    // Without this, the shell would add "Terminated" to the job's log.
    "exec 3>&2 2>/dev/null",
    "trap muster_stopping=1 USR1",
    // On a terminal, Ctrl-C reaches this shell too.
    "trap : INT QUIT",
    `(exec 2>&3 3>&-; ${buildExecScript(restoreScript)})`,
    "set -- $?",
    "PATH=$PATH:/usr/bin:/bin",
    REMAINS_FUNCTION,
    'while [ "$muster_stopping" ] && remains; do sleep 0.05 || sleep 1; done',
    buildUsageScript(isRootless),
    'exit "$1"',
  ].join("\n");
}

/** Returns a script that restores the job's variables, and then runs the command in its arguments. */
export function buildExecScript(restoreScript: string): string {
  return `${restoreScript}exec "$@"`;
}

/**
 * Returns a script that signals every process in the container but the first. It fails while the command has yet to
 * start, and the supervisor then repeats it. It has no `--`, with which BusyBox's kill would send the signal and still
 * fail.
 */
export function buildStopScript(signal: string): string {
  return `kill -s USR1 1; kill -${signal.replace(/^SIG/, "")} -1`;
}
