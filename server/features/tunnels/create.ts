import { randomUUID } from "node:crypto";
import { toBinary } from "@bufbuild/protobuf";
import { isOnline } from "../../../model/agent-statuses.js";
import { LIMITS } from "../../../model/limits.js";
import { refusal } from "../../../model/refusal.js";
import { formatCommandLine, printable } from "../../../model/text.js";
import { describeDisabledTunnel } from "../../../model/tunnels.js";
import { Interactive } from "../../../proto/gen/muster/v1/job_pb.js";
import { type TunnelTarget, TunnelTargetSchema, type TunnelTicket } from "../../../proto/gen/muster/v1/tunnel_pb.js";
import type { CreateTunnelRequest } from "../../../proto/gen/muster/v1/tunnel_service_pb.js";
import type { User } from "../../base/access/callers.js";
import { audit } from "../../base/audit/audit.js";
import type { Context } from "../../core/state/context.js";
import { findJob } from "../../core/state/find-job.js";
import { getSpecId, type JobRow } from "../../core/state/job-store.js";
import { findSpecOutline } from "../../core/state/specs.js";
import { checkSizes } from "../../core/submit/check-spec.js";
import type { Queries } from "../../platform/db/database.js";
import { checkTrust } from "./authorization.js";
import { insertTunnel, selectTunnelAgent } from "./store.js";
import { CLIENT_TICKET_MS, newClientTicket } from "./tickets.js";

type TargetKind = Exclude<TunnelTarget["kind"], { case: undefined }>;

/** Checks that the user may open a tunnel into the job, and returns the client's ticket unless this is a dry run. */
export async function createTunnel(
  { db, settings }: Context,
  user: User,
  { jobId, target, dryRun }: CreateTunnelRequest,
): Promise<TunnelTicket | undefined> {
  if (user.sessionEndsAt) throw refusal("forbidden", "a browser's session cannot open a tunnel; use a token");
  if (!target?.kind.case) throw refusal("invalid", "this server knows no such kind of tunnel; upgrade it", "target");
  const { kind } = target;
  return db.transaction(async (tx) => {
    const job = await findJob(tx, user, jobId);
    await checkTarget(tx, user, job, kind);
    const { agentId, agentName } = await findJobAgent(tx, user, job, kind.case);
    if (dryRun) return undefined;

    const ticket = newClientTicket(settings);
    const tunnel = { id: randomUUID(), tokenId: user.token.id, jobId: job.id, allocation: job.allocation };
    const stored = Buffer.from(toBinary(TunnelTargetSchema, target, { writeUnknownFields: false }));
    insertTunnel(tx, { ...tunnel, agentId, agentName, target: stored }, ticket.secret, CLIENT_TICKET_MS);
    const detail = `attempt ${job.attempt} on ${agentName}: ${describeTarget(kind)}`;
    audit(tx, user, { action: `job.${kind.case}`, subject: job.id, pool: job.pool, detail });
    return ticket;
  });
}

async function checkTarget(db: Queries, user: User, job: JobRow, target: TargetKind): Promise<void> {
  if (target.case === "attach") return checkAttach(db, user, job, target.value.terminal !== undefined);
  if (target.case === "exec") {
    checkSizes(target.value.argv, "an argument", "the command line", LIMITS.argvBytes);
    // Plans and applies are off limits: a command in one could change what approvals, locks and the built-in agent rely
    // on.
    if (job.kind === "command") return;
    throw refusal(
      "wrong_state",
      `${job.id} is a plan or an apply, which nobody may enter; see: muster job logs ${job.id}`,
    );
  }
  const { port } = target.value;
  const { ports } = await findSpecOutline(db, getSpecId(job));
  if (ports.includes(port)) return;
  const declared = ports.length > 0 ? `, only ${ports.join(", ")}` : "";
  throw refusal("wrong_state", `${job.id} did not declare port ${port}${declared}; submit it with --port ${port}`);
}

/** Input steers a command as its command line does, so only whoever answers for that may give it. */
async function checkAttach(db: Queries, user: User, job: JobRow, hasTerminal: boolean): Promise<void> {
  const { interactive } = await findSpecOutline(db, getSpecId(job));
  if (!interactive) throw refusal("invalid", `${job.id} was submitted without -i, so it has no stdin`);
  if (job.submitterTokenId !== user.token.id)
    throw refusal("forbidden", `only the token that submitted ${job.id} may give it input; see: muster job exec`);
  if (hasTerminal !== (interactive === Interactive.TERMINAL))
    throw refusal("invalid", `${job.id} was submitted ${hasTerminal ? "without" : "with"} a terminal`, "target");
}

async function findJobAgent(db: Queries, user: User, job: JobRow, kind: TargetKind["case"]) {
  if (job.state !== "running" || !job.agentId) {
    const remedy = job.endedAt ? `run it again with: muster job retry ${job.id}` : "try again once it has started";
    throw refusal("wrong_state", `${job.id} is not running (its state is ${job.state}); ${remedy}`);
  }
  const agent = await selectTunnelAgent(db, job.agentId);
  if (agent) await checkTrust(db, user, job, agent, kind);
  if (!agent || !isOnline(agent.status)) {
    throw refusal("wrong_state", `agent ${job.agentName}, which runs ${job.id}, is not online; see: muster agent list`);
  }
  if (!agent.features.includes(kind))
    throw refusal("forbidden", `${describeDisabledTunnel(agent.name, kind)}, or it is too old`);
  return { agentId: job.agentId, agentName: agent.name };
}

function describeTarget(target: TargetKind): string {
  if (target.case === "forward") return `port ${target.value.port}`;
  if (target.case === "attach") return target.value.terminal ? "with a terminal" : "its stdin";
  return printable(`${target.value.terminal ? "with a terminal, " : ""}${formatCommandLine(target.value.argv)}`);
}
