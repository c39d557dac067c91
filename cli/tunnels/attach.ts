import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import type { RemoteCommand } from "../../client/tunnels/types.js";
import { getErrorMessage } from "../../model/errors.js";
import { isRetryable, refusalOf } from "../../model/refusal.js";
import { hasEnded } from "../../model/states.js";
import { pause } from "../../model/waiting.js";
import { JobState } from "../../proto/gen/muster/v1/job_pb.js";
import { connectFromFlags } from "../flags/connect.js";
import { note } from "../terminal/failure.js";
import { describeTerminal, joinStreams } from "./exec.js";

const RETRY_MS = 500;

/**
 * Joins stdin, or the terminal, to an interactive job once that has started. Returns a function to call when the job has
 * ended, which waits for the terminal's last output. How the job ended is for the caller to tell.
 */
export function attachToJob(command: Command, id: string, tty: boolean): () => Promise<void> {
  const muster = connectFromFlags(command);
  const opening = new AbortController();
  let isOpen = false;
  const serve = async () => {
    const remote = await openWhenRunning(muster, id, tty, opening.signal);
    if (!remote) return;
    isOpen = true;
    // Ending the input would make what has been read so far look like all of it.
    process.stdin.on("error", (error) => {
      note(`cannot read stdin: ${getErrorMessage(error)}`);
      remote.kill();
    });
    await joinStreams(remote, { interactive: true, tty });
  };
  const served = serve().catch(async (error) => {
    if (opening.signal.aborted) return;
    note(`${isOpen ? "lost" : "cannot reach"} the job's input: ${getErrorMessage(error)}`);
    // An agent stops a job whose tunnel is cut, but would wait a while for one that was never opened.
    if (!isOpen) await muster.jobs.cancelJobs({ ids: [id] }).catch(() => {});
  });
  return () => {
    if (!isOpen) opening.abort();
    return served;
  };
}

/** A running job may still be pulling its image, so this tries for as long as the job lasts. */
async function openWhenRunning(muster: Muster, id: string, tty: boolean, signal: AbortSignal) {
  for await (const job of muster.watch(id, { retryForMs: Number.POSITIVE_INFINITY, signal })) {
    if (hasEnded(job)) return undefined;
    if (job.state === JobState.RUNNING) break;
  }
  let hasWarned = false;
  let remote: RemoteCommand | undefined;
  while (!remote && !signal.aborted) {
    try {
      remote = await muster.attach(id, { terminal: tty ? describeTerminal() : undefined, signal });
    } catch (error) {
      const isEarly = refusalOf(error) === "wrong_state";
      if (signal.aborted || !(isEarly || isRetryable(error))) throw error;
      if (!isEarly && !hasWarned) note(`waiting to reach the job's input: ${getErrorMessage(error)}`);
      hasWarned ||= !isEarly;
      await pause(RETRY_MS, signal);
    }
  }
  return remote;
}
