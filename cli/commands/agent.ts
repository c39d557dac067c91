import type { Command } from "commander";
import type { Muster } from "../../client/connect.js";
import { requireField } from "../../client/connection/replies.js";
import { pause } from "../../model/waiting.js";
import { type Agent, AgentStatus } from "../../proto/gen/muster/v1/fleet_service_pb.js";
import { AGENT_SETTINGS, runAgent } from "../daemons/agent.js";
import { connectFromFlags } from "../flags/connect.js";
import { addRemoteCommand, type OutputOptions } from "../flags/remote.js";
import { addSettings, readSettings } from "../flags/settings.js";
import { acceptShortIds } from "../flags/short-ids.js";
import { nonEmpty } from "../flags/values.js";
import { printPoolList } from "../output/pool-lists.js";
import { printDone, printOne } from "../output/print.js";
import { AGENT } from "../output/views.js";

const AGENT_ACTIONS = [
  ["remove", "removeAgent", "removed", "End an agent's session, and unlist it. A live one registers again."],
  ["pause", "pauseAgent", "paused", "Give an agent no new jobs."],
  ["resume", "resumeAgent", "resumed", "Let an agent take jobs again. One that has begun to drain still exits."],
] as const;

const DRAIN_POLL_MS = 250;

export function addAgentCommands(program: Command): void {
  const agent = program.command("agent").description("Run an agent on this machine, or manage the fleet.");
  acceptShortIds(agent, "agent");
  addSettings(agent, AGENT_SETTINGS).action(async (_options: unknown, command: Command) =>
    runAgent(await readSettings(command)),
  );

  addRemoteCommand(agent, "list", "List agents.")
    .option("--pool <pool>", "only in this pool", nonEmpty)
    .action(async (options: OutputOptions & { pool?: string }, command: Command) => {
      const muster = connectFromFlags(command);
      await printPoolList(muster, AGENT, (await muster.fleet.listAgents({ pool: options.pool })).agents, options);
    });

  addRemoteCommand(agent, "show <id>", "Show an agent, with its latest events.").action(
    async (id: string, options: OutputOptions, command: Command) => {
      printOne(AGENT, requireField((await connectFromFlags(command).fleet.getAgent({ id })).agent), options);
    },
  );

  for (const [verb, method, done, description] of AGENT_ACTIONS) {
    addRemoteCommand(agent, `${verb} <id>`, description).action(
      async (id: string, options: OutputOptions, command: Command) => {
        const updated = requireField((await connectFromFlags(command).fleet[method]({ id })).agent);
        const drainNotice =
          verb === "resume" && updated.draining ? ", but it is already draining, and takes jobs at its next start" : "";
        printDone(AGENT, updated, options, `${done} agent ${updated.name}${drainNotice}`);
      },
    );
  }

  addRemoteCommand(agent, "drain <id>", "Have an agent finish its jobs and exit. If it is started again, it is paused.")
    .option("--wait", "return only when it is done")
    .action(async (id: string, options: OutputOptions & { wait?: boolean }, command: Command) => {
      const muster = connectFromFlags(command, options.wait ? { retryForMs: 60_000 } : {});
      const draining = requireField((await muster.fleet.drainAgent({ id })).agent);
      if (options.wait)
        printDone(AGENT, await waitUntilDrained(muster, draining), options, `agent ${draining.name} has drained`);
      else printDone(AGENT, draining, options, `agent ${draining.name} is draining`);
    });
}

async function waitUntilDrained(muster: Muster, { id }: Agent): Promise<Agent> {
  for (; ; await pause(DRAIN_POLL_MS)) {
    const agent = requireField((await muster.fleet.getAgent({ id })).agent);
    if (!agent.draining && !agent.paused) throw new Error(`agent ${agent.name} was resumed before it had drained`);
    if (agent.slotsInUse === 0 && (!agent.draining || agent.status === AgentStatus.ERRORED)) return agent;
  }
}
