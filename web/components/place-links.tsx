// Someone with a right only on a workspace sees where its jobs run, and may not open that pool or its agents.
import { buildLink } from "../data/address.js";
import { hasRole } from "../data/rights.js";

export function PoolLink({ pool }: { pool: string }) {
  return hasRole("viewer", { pool }) ? <a href={buildLink("agents", { pool })}>{pool}</a> : <span>{pool}</span>;
}

export function AgentLink({ pool, agentId, agentName }: Record<"pool" | "agentId" | "agentName", string>) {
  return hasRole("viewer", { pool }) ? <a href={`agents/${agentId}`}>{agentName}</a> : <span>{agentName}</span>;
}

export function WorkspaceLinks({ names }: { names: string[] }) {
  return (
    <span class="row">
      {names.map((name) => (
        <a key={name} href={`workspaces/${name}`}>
          {name}
        </a>
      ))}
    </span>
  );
}
