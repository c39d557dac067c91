/**
 * The first process of a container whose image has a shell. The kernel spares a first process every signal that it has
 * no handler for, and its exit kills the rest, so the command must not be that. Engines have an init of their own, but
 * Podman's is often not installed, and neither waits for a program that is cleaning up after its shell has died.
 */
export function initScript(unstowing: string): string {
  return [
    // Or the shell would add "Terminated" to the job's log.
    "exec 3>&2 2>/dev/null",
    "trap muster_stopping=1 USR1",
    `(exec 2>&3 3>&-; ${execScript(unstowing)})`,
    "set -- $?",
    'while [ "$muster_stopping" ] && kill -s 0 -- -1; do sleep 0.05 || sleep 1; done',
    'exit "$1"',
  ].join("\n");
}

/** Becomes the command that its arguments name. */
export function execScript(unstowing: string): string {
  return `${unstowing}exec "$@"`;
}

/** Signals every process in the container but the first. It fails while the command has yet to start. */
export function stopScript(signal: string): string {
  return `kill -s USR1 1; kill -s ${signal.replace(/^SIG/, "")} -- -1`;
}
