// What the agent and the supervisor say to each other, as JSON lines over a Unix socket. A launch is plain data: the
// supervisor knows nothing of executors or kinds, and can see a job through with no agent running.

import type { Socket } from "node:net";
import type { JobCgroup } from "../../system/job-cgroup.js";
import type { HiddenPaths } from "../../system/private-paths.js";
import type { EndRecord, StopReason } from "./journal.js";

/**
 * A supervisor outlives the agent that started it, so a later agent must go on speaking every earlier version, apart
 * from its launches. Raise this in any release that changes `Launch`: the agent then starts a second supervisor.
 */
export const PROTOCOL_VERSION = 2;

/** This is relative to the data folder, where both processes run, because a socket's path must be short. */
export const SOCKET = `supervisor-${PROTOCOL_VERSION}.sock`;

export interface ProcessInvocation {
  argv: string[];
  cwd: string;
  env: Record<string, string>;
}

/** One process to start, in a process group of its own. */
export interface Step extends ProcessInvocation {
  /** If this process only wraps a command: that command's program, folder and PATH, to explain a failure to start it. */
  command?: ProcessInvocation;
  /** The wrapper says on descriptor 3 how its command ended. */
  reportsEnd?: boolean;
  /** The reason to give if a wrapper that `reportsEnd` exits 1 without a report. */
  wrapperFailure?: string;
  /** Which of the machine's sockets `PLACEHOLDERS.sockets` must cover. */
  sockets?: SocketView;
  covers?: Covers;
  /**
   * Set for a wrapper that must not get the stop signal. The signal goes instead to the process group of the descendant
   * this many generations down, following each process's oldest child. SIGKILL still goes to the wrapper's group.
   */
  depth?: number;
  /**
   * The ID of the user that the step switches to. The output pipes are given to that user, who could otherwise not open
   * /dev/stdout.
   */
  outputOwner?: number;
  /** How to start a side step while this step runs. Without it, there can be none. */
  sideStepPrefix?: SideStepPrefix;
  /** Set if this process is only a client, and the command itself runs elsewhere. */
  control?: CommandControl;
}

/** How to keep Muster's own files hidden from a step, should one be made or replaced while it runs. */
export interface Covers extends HiddenPaths {
  /** The real paths that the step must go on seeing. */
  needed: string[];
  /** The identity of what was at each real path when the step was planned. */
  covered: Record<string, string | undefined>;
  /** The start of a command line that covers the paths that follow. */
  argv: string[];
}

/** The folders whose contents a step does and does not see. */
export interface SocketView {
  shown: string[];
  absent: string[];
  /** The flags that make the wrapper cover the socket whose path follows. */
  coverFlags: string[];
}

/**
 * A side step is a second command in a running step's surroundings: an after-start or before-stop hook, or `job exec`.
 * This is the start of the command line that runs one. It gets the running step's `cwd` and `env`.
 */
export interface SideStepPrefix {
  argv: string[];
  /** Replaces `argv` for a side step on a terminal. */
  terminalArgv?: string[];
}

/**
 * Arguments that the supervisor replaces when it starts a process. No real argument can be mistaken for one, since none
 * has a NUL.
 */
export const PLACEHOLDERS = {
  /** The pid of a process in the step's namespaces: the parent of the one that `depth` leads to. */
  holder: "\0holder",
  /** A path to the user namespace that owns that process's mounts. */
  owner: "\0owner",
  /** The flags that cover each socket which the step could otherwise see. */
  sockets: "\0sockets",
};

/** Tells the processes of one side step from the rest of the job's. */
export const SIDE_STEP_VARIABLE = "MUSTER_JOB_SIDE_STEP";

/**
 * Command lines that act on a command which does not descend from the supervisor, as in a container or a virtual machine.
 * They get the step's `cwd` and `env`. The step's own process is a client that relays the command's output and exit
 * code, and exits 125 for a failure of its own.
 */
export interface CommandControl {
  /** For messages: what the command runs in, such as "container", and what manages that, such as "the engine". */
  names: { instance: string; manager: string };
  /** Sends the job's stop signal. It must fail, and is then repeated, while the command has yet to start. */
  stop: string[];
  kill: string[];
  /** Prints a `CommandState` as JSON. Any other output means that the state is unknown. */
  state: string[];
  /** Runs once the client has exited, and removes what the command ran in. */
  remove: string[];
  /** If `remove` fails with this text on its stderr, it counts as having worked. It must be in lower case. */
  alreadyRemovedText?: string;
  /** If so, a client that exits 126 or 127 without having started the command means what a shell means by those codes. */
  startsCommandDirectly: boolean;
  /** A file whose presence, like `CommandState.outOfMemory`, says that the command ran out of memory. */
  outOfMemoryFile?: string;
  /** A file in which the command may leave its processor time in microseconds, and its peak memory in bytes. */
  usageFile?: string;
  /** Prints the pid of the running command, a space, and an ID that is part of the path of its cgroup. */
  identify?: string[];
}

export interface CommandState {
  hasStarted: boolean;
  isRunning: boolean;
  hasExited: boolean;
  /** Counts only if `hasExited` is set. It is negative if the code is unknown. */
  exitCode: number;
  outOfMemory: boolean;
}

export interface TerminalSize {
  rows: number;
  columns: number;
}

export interface SideStepRequest {
  argv: string[];
  hasInput?: boolean;
  terminal?: TerminalSize & { type: string };
}

/** The supervisor connects to `socket` four times: for the messages below, and for stdin, stdout and stderr. */
export interface Exec extends Omit<SideStepRequest, "hasInput"> {
  key: string;
  socket: string;
}
/** The same, for the job's own command. */
export type Attach = Omit<Exec, "argv">;
/** `end` is only for an `Attach`. It says that stdin is whole once its connection has ended. */
export type ExecCommand = ({ type: "resize" } & TerminalSize) | { type: "kill" | "end" };
export type ExecReport = { type: "started" | "refused" } | { type: "exited"; code: number };

export interface Hook extends Step {
  /** How messages name the hook, such as "its before hook". */
  name: string;
}

export interface AfterHook extends Hook {
  /** The hook is killed after this long. A graceful stop does not reach it. */
  limitMs: number;
  /** How long the hook may still take once the attempt is stopped by force. With 0, it is then not even started. */
  forcedLimitMs: number;
  /** For a hook that is not isolated: the job's folder. A link that the job has put in its place is removed first. */
  jobFolder?: string;
}

/**
 * `before` must exit 0 for the attempt to go on. Once the attempt has reached this pair, `after` runs however the rest
 * goes.
 */
export interface HookPair {
  before?: Hook;
  after?: AfterHook;
}

export interface Launch {
  key: string;
  /** The steps run in order, until one does not exit 0. */
  steps: Step[];
  /** If set, the last step waits up to this long for an `Attach`, which gives it its stdin. */
  clientWaitMs?: number;
  /** The hooks enclose the steps, with the first pair outermost. */
  hooks?: HookPair[];
  /** A side step to run once the last step has started. The attempt fails unless it exits 0. */
  afterStart?: string[];
  /** A side step to run before a step gets its stop signal. It shares the grace period. */
  beforeStop?: string[];
  /** Whether to write `up` to the journal. `afterStart` needs it. */
  journalsWhenUp?: boolean;
  /** NAME=value entries that the environment of each of the attempt's processes has, unless it drops them. */
  marker: string[];
  /** The supervisor makes, reads and removes it. The job's steps join it by themselves. */
  cgroup?: JobCgroup;
  /** What to add to the log after a step that ran out of memory. */
  outOfMemoryNote?: string;
  /** Folders that may be removed after the last step, if the disk has no room to record the end. */
  scratch: string[];
  /** The secrets to mask in the output, in every likely form. Each is given as base64. */
  secrets?: string[];
  /** Texts to mask only as they are written here. */
  maskedTexts?: string[];
  /** Paths to remove as soon as the attempt's processes are gone, such as its secret files. */
  temporaryPaths?: string[];
  /** How many bytes of stderr the agent has put in the spool already. */
  logStart?: number;
  /** Text for the top of stderr. */
  preamble: string;
  stopSignal: string;
  graceMs: number;
  /** The limit for the before hooks and the steps together. */
  timeoutMs?: number;
  /** When a fenced attempt is killed unless its lease is renewed, on the monotonic clock. */
  leaseEnd?: number;
  logLimit: number;
}

export type Command =
  | ({ type: "launch" } & Launch)
  | { type: "stop"; key: string; reason: StopReason; force: boolean }
  | ({ type: "exec" } & Exec)
  | ({ type: "attach" } & Attach)
  | { type: "renew"; keys: string[]; leaseEnd: number }
  /** Adds a line of Muster's own to the attempt's log. */
  | { type: "note"; key: string; text: string }
  | { type: "ping" };

export type Report =
  | { type: "hello"; version: number; running: string[] }
  /** The spool has grown. */
  | { type: "output"; key: string }
  /**
   * The attempt's processes are gone, and the disk is too full to record its end. This is repeated until there is room.
   * Older supervisors send it too, so its name must stay.
   */
  | { type: "cramped"; key: string; succeeded: boolean }
  /** The supervisor has finished with the attempt. The end is in its journal too, unless the disk was full. */
  | { type: "released"; key: string; ended?: EndRecord }
  | { type: "pong" };

type AnyMessage = Command | Report | ExecCommand | ExecReport;

/**
 * Milliseconds on the machine's monotonic clock, which all its processes share. A deadline on it stays true however
 * long its message is delayed, which a duration would not.
 */
export function monotonicMs(): number {
  return Number(process.hrtime.bigint() / 1000n) / 1000;
}

export function send(socket: Socket | undefined, message: AnyMessage): void {
  if (!socket?.writable) return;
  // Messages that come from one event leave in one write.
  if (!socket.writableCorked) {
    socket.cork();
    process.nextTick(() => socket.uncork());
  }
  socket.write(`${JSON.stringify(message)}\n`);
}

export function receive<Message extends AnyMessage>(socket: Socket, handle: (message: Message) => void): void {
  let partial = "";
  socket.setEncoding("utf8").on("data", (chunk: string) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop() ?? "";
    for (const line of lines) handle(JSON.parse(line) as Message);
  });
}
