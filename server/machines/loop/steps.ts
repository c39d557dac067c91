import { isOnline } from "../../../model/agent-statuses.js";
import { newId } from "../../../model/ids.js";
import { moveAgent } from "../../agents/session.js";
import { type AgentFlags, type AgentRow, insertAgentEvent, lockAgent, storeFlags } from "../../agents/store.js";
import { loseJobsOf } from "../../attempts/finish.js";
import type { Context } from "../../context.js";
import { only, type Transaction } from "../../db/database.js";
import { takeBackAllocations } from "../../jobs/orders.js";
import { sharePools } from "../../pools/store.js";
import type { Decision } from "../decision/decide.js";
import type { Step } from "../decision/situation.js";
import { advanceIfAt, clearSetbacks, type Holding, learnOffer, storeChange, storeSetback } from "../pool-store.js";
import * as store from "../store.js";

/** A machine and its agent, locked and read afresh. */
interface Subject {
  context: Context;
  tx: Transaction;
  machine: store.MachineRow;
  agent: AgentRow | undefined;
  move(move: store.Move): Promise<unknown>;
}

export const MACHINE_ID = /^machine-[0-9a-z]{18}$/;

/** Stores what a decision says, before any provider hears of it. No scheduling pass runs meanwhile. */
export function carryOut(context: Context, holding: Holding, read: store.MachineRow[], decision: Decision, now: Date) {
  const { pool, recipe, revision } = holding;
  const work = async (tx: Transaction) => {
    await sharePools(tx, [pool]);
    if (!(await advanceIfAt(tx, pool, revision))) return;
    const taken: Step[] = [];
    for (const step of decision.steps) {
      if (step.do === "create") {
        const { zone, why: cause, replaces = null } = step;
        const id = newId("machine").replace("_", "-");
        if (recipe) await store.insertMachine(tx, { id, pool, recipe, zone, cause, replaces }, now);
        continue;
      }
      const subject = await lock(context, tx, only(read.filter(({ id }) => id === step.id)), now);
      if (subject && (await take(step, subject, now))) taken.push(step);
    }
    const { change } = decision;
    const hasChanged = decision.steps.some((step) => step.do === "create") || taken.some((step) => step.do === "drain");
    if (!change || !hasChanged) return;
    await storeChange(tx, pool, change, now);
    tx.afterCommit(() => context.log.info({ pool }, `pool ${pool} ${change}`));
  };
  return context.db.transaction(work, { lock: "schedule" });
}

/** With the tokens locked no agent can register, and with the agent locked it can start nothing. */
async function lock(context: Context, tx: Transaction, read: store.MachineRow, now: Date) {
  const reread = async () => (await store.selectMachines(tx, null, read.id))[0];
  await store.lockMachine(tx, read.id);
  await store.lockTokens(tx, (await reread())?.tokenIds ?? []);
  const agentId = (await reread())?.agent?.id;
  const agent = agentId === undefined ? undefined : await lockAgent(tx, agentId);
  const machine = await reread();
  if (machine?.requestId !== read.requestId || machine.intent !== read.intent) return undefined;
  // An agent that has been heard since is not silent, whatever the decision took it for.
  const wasHeard = machine.agent?.heardAt !== read.agent?.heardAt;
  return {
    context,
    tx,
    machine,
    agent,
    wasHeard,
    move: (move: store.Move) => store.moveIfStill(tx, machine, move, now),
  };
}

/** Returns whether the step still held. */
async function take(step: Exclude<Step, { do: "create" }>, subject: Subject & { wasHeard: boolean }, now: Date) {
  const { context, tx, machine, agent, wasHeard, move } = subject;
  const cause = step.why || undefined;
  const mayBeWorking = machine.agent?.hasWork && (wasHeard || isOnline(machine.agent.status));
  switch (step.do) {
    case "join":
      await join(subject);
      return true;
    case "drain":
      if (step.onlyIfIdle && (machine.agent?.hasWork || machine.agent?.isAwaited)) return false;
      await drain(subject, cause, step.toReboot);
      return true;
    case "lose":
      if (!agent || wasHeard) return false;
      await endSession(context, tx, agent, `its machine stopped`);
      return true;
    case "start":
    case "reboot":
      if (mayBeWorking) return false;
      // An agent that came back to a drain would only exit again.
      if (machine.intent === "reboot") await flag(subject, { draining: false, paused: true });
      await move({ to: step.do === "start" ? "starting" : "rebooting", cause });
      return true;
    case "delete": {
      if (mayBeWorking || machine.agent?.jobs || (machine.agent?.hasWork && !step.isAbandoned)) {
        await drain(subject, cause);
        return false;
      }
      await store.revokeTokens(tx, machine.tokenIds, "all");
      await flag(subject, { removed: true });
      await move({ to: "deleting", cause, intent: null });
      const setback = step.setback && { ...machine, kind: step.setback, message: step.why };
      if (setback) await storeSetback(tx, setback, context.settings.heartbeatMs, now);
      tx.afterCommit(() => context.hints.send("agents"));
      return true;
    }
  }
}

async function join(subject: Subject): Promise<void> {
  const { context, tx, machine, agent, move } = subject;
  const hasRebooted = machine.intent === "reboot" && agent?.paused;
  if (hasRebooted) await flag(subject, { paused: false }, "resumed, since its machine has rebooted");
  await move({ to: "ready", cause: "", intent: machine.intent === "reboot" ? null : machine.intent });
  await store.revokeTokens(tx, machine.tokenIds, "unused");
  await clearSetbacks(tx, machine, ["refusal", "stockout", "boot"]);
  if (agent) await learnOffer(tx, machine.pool, machine.recipe, agent.id);
  tx.afterCommit(() => context.hints.send("schedule"));
}

async function drain(subject: Subject, cause: string | undefined, toReboot = false): Promise<void> {
  const { context, tx, machine, agent, move } = subject;
  await move({ to: "draining", cause, intent: toReboot ? "reboot" : null });
  if (!agent) return;
  const flags = agent.status === "exited" ? { paused: true } : { draining: true };
  await flag(subject, flags, `draining with its machine: ${cause ?? machine.cause}`);
  await takeBackAllocations(context, tx, agent.id, "it is draining");
}

async function flag({ context, tx, agent }: Subject, flags: Partial<AgentFlags>, event?: string): Promise<void> {
  if (!agent) return;
  await storeFlags(tx, agent.id, Object.assign(agent, flags));
  if (event) await insertAgentEvent(tx, agent.id, event);
  tx.afterCommit(() => context.hints.send(`agent:${agent.id}`));
}

/** Nothing runs on the machine any more, so neither the timeout nor the lease has to pass. */
async function endSession(context: Context, tx: Transaction, agent: AgentRow, cause: string): Promise<void> {
  if (isOnline(agent.status)) await moveAgent(tx, agent, "unknown", cause);
  if (agent.status === "unknown") await moveAgent(tx, agent, "errored", cause);
  await store.endLease(tx, agent.id);
  await loseJobsOf(context, tx, agent.id, `machine ${agent.name} was preempted, or stopped`);
  tx.afterCommit(() => context.hints.send(`agent:${agent.id}`));
}
