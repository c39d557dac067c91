// The supervisor is a process of its own that runs the agent's jobs, so that they outlive the agent. Its working
// directory is the agent's data folder.
import { createServer, type Socket } from "node:net";
import { getErrorCode } from "../../model/errors.js";
import { AttemptRun } from "./attempt-run.js";
import { readJournalWithRetries } from "./common/journal.js";
import {
  type Attach,
  type Command,
  type Launch,
  PROTOCOL_VERSION,
  type Report,
  receive,
  SOCKET,
  send,
} from "./common/protocol.js";
import { connectSession, refuseSession, serveExecSession } from "./exec-session.js";
import { closeInheritedDescriptors } from "./launchers/descriptors.js";
import type { Launcher, LaunchTools } from "./launchers/launcher.js";
import { loadLibc } from "./launchers/libc.js";
import { Pipes } from "./launchers/pipes.js";
import { createSpawnLauncher } from "./launchers/spawn-launcher.js";
import { Reaper } from "./processes/reaper.js";

const FIRST_CONNECTION_TIMEOUT_MS = 10_000;

closeInheritedDescriptors();
const pipes = new Pipes();
const libc = loadLibc();
const tools = { libc, launcher: await chooseLauncher(), reaper: new Reaper(), watchExit: await chooseExitWatcher() };
const runs = new Map<string, AttemptRun>();
let agent: Socket | undefined;
let lastTurn = Promise.resolve();

// A service manager that signals every process means to stop the agent. The supervisor exits by itself once it is idle.
for (const name of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(name, () => {});

// Only the agent's user may connect: a connection can run anything, and jobs of another account can pass through this
// folder.
const umask = process.umask(0o077);
const server = createServer(acceptAgent).listen(SOCKET);
process.umask(umask);
server.on("error", (error) => {
  if (getErrorCode(error) !== "EADDRINUSE") throw error;
  process.exit(0);
});
setTimeout(exitIfIdle, FIRST_CONNECTION_TIMEOUT_MS);

async function chooseLauncher(): Promise<Launcher> {
  return libc ? createSpawnLauncher(libc) : (await import("./launchers/execa-launcher.js")).createExecaLauncher(pipes);
}

async function chooseExitWatcher(): Promise<LaunchTools["watchExit"]> {
  if (libc || process.platform !== "linux") return undefined;
  const { findPerl, wrapInExitWatcher } = await import("./launchers/exit-watcher.js");
  const perl = findPerl();
  return (step) => wrapInExitWatcher(step, perl);
}

function acceptAgent(socket: Socket): void {
  // Commands that the previous agent had still sent are dropped, so that the list in the greeting stays true.
  agent?.destroy();
  agent = socket;
  for (const run of runs.values()) run.restoreLimits();
  socket.on("error", () => {});
  socket.on("close", () => {
    if (agent === socket) agent = undefined;
    exitIfIdle();
  });
  receive(socket, handleCommand);
  send(socket, { type: "hello", version: PROTOCOL_VERSION, running: [...runs.keys()] });
}

function handleCommand(command: Command): void {
  if (command.type === "launch") void launch(command);
  if (command.type === "stop") runs.get(command.key)?.stop(command.reason, command.force);
  if (command.type === "exec") void serveExecSession(runs.get(command.key), command);
  if (command.type === "attach") attach(command);
  if (command.type === "note") runs.get(command.key)?.note(command.text);
  if (command.type === "ping") send(agent, { type: "pong" });
  if (command.type === "renew") for (const key of command.keys) runs.get(key)?.renew(command.leaseEnd);
}

function attach(request: Attach): void {
  const attachment = runs.get(request.key)?.attachment;
  if (attachment) attachment.offer(request);
  else refuseSession(connectSession(request.socket));
}

async function launch(spec: Launch): Promise<void> {
  const { key } = spec;
  if (runs.has(key)) return;
  // These reports are dropped while the agent is not reading, since it catches up from the disk when it reads again.
  const notify = (report: Report) => {
    if (!agent?.writableNeedDrain) send(agent, report);
  };
  const run = new AttemptRun(spec, tools, {
    onOutput: () => notify({ type: "output", key }),
    onDiskFull: (succeeded) => notify({ type: "cramped", key, succeeded }),
  });
  runs.set(key, run);
  await waitForTurn();
  const journal = await readJournalWithRetries(key);
  // The journal is what keeps an attempt from starting twice, whichever supervisor started it before.
  const mayStart = journal.recorded && !journal.launched && !journal.ended;
  const ended = mayStart ? await run.run() : undefined;
  run.attachment?.close();
  runs.delete(key);
  send(agent, { type: "released", key, ended });
  exitIfIdle();
}

/** A launch blocks for milliseconds. Allowing one for each turn of the event loop lets exits be reported in between. */
function waitForTurn(): Promise<void> {
  const turn = lastTurn;
  lastTurn = turn.then(() => new Promise(setImmediate));
  return turn;
}

function exitIfIdle(): void {
  if (agent || runs.size > 0) return;
  pipes.removeAll();
  server.close();
  process.exit(0);
}
