import { Plus } from "lucide-preact";
import { isClearText, isLoopback } from "../../../model/network.js";
import { parseLabel } from "../../../model/resources.js";
import { formatCommandLine } from "../../../model/text.js";
import { Action } from "../../components/action.js";
import { listPairs } from "../../components/badge.js";
import { Copyable } from "../../components/copyable.js";
import { openMessage } from "../../components/dialog.js";
import { Field } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { PoolField } from "../../components/pool-field.js";
import { client } from "../../data/client.js";
import { readInteger, readPairs, readText } from "../../data/form-values.js";
import { hasRoleInPool } from "../../data/rights.js";

export function AddAgent({ pool, primary }: { pool?: string; primary?: boolean }) {
  if (!hasRoleInPool("admin", pool)) return null;
  const body = (
    <>
      <p class="muted">This makes a token for the pool, and gives you a command to paste on the machine.</p>
      <div class="fields">
        <PoolField needs="admin" initial={pool} />
        <Field label="Slots" name="slots" placeholder="5" hint="How many jobs it runs at once." />
      </div>
      <Field label="Name" name="name" placeholder="The machine's host name" />
      <Field
        label="Labels"
        name="labels"
        rows={2}
        mono
        placeholder="region=eu"
        hint="One a line. Jobs can require them."
      />
    </>
  );
  return (
    <Action
      label="Add an agent"
      icon={Plus}
      primary={primary}
      confirmation={{ title: "Add an agent", body, verb: "Get the command", run: showCommand }}
    />
  );
}

async function showCommand(form: FormData): Promise<void> {
  const [name, slots] = [readText(form, "name"), readInteger(form, "slots")];
  if (readText(form, "slots") && slots < 1) throw new Error("slots: expected 1 or more");
  const argv = [
    "muster",
    "agent",
    `--url=${document.baseURI.replace(/\/$/, "")}`,
    ...(isClearText(document.baseURI) ? ["--no-tls"] : []),
    ...(name ? [`--name=${name}`] : []),
    ...(slots ? [`--concurrency=${slots}`] : []),
    ...listPairs(readPairs(form, "labels", parseLabel)).map((label) => `--label=${label}`),
  ];
  const { secret } = await client.tokens.createToken({
    scope: { case: "agentPool", value: { pool: readText(form, "pool") } },
  });
  openMessage(
    "Run this on the machine",
    <>
      {/* In the environment, the token stays out of the list of processes. */}
      <Copyable what="command" text={`MUSTER_AGENT_TOKEN=${formatCommandLine([secret])} ${formatCommandLine(argv)}`} />
      <p class="muted">The token is shown only this once. The machine needs Muster installed, and no open port.</p>
      {isLoopback(location.hostname) && (
        <Notice tone="warn">
          This URL works only on this machine. For another, put in the address at which it reaches the server.
        </Notice>
      )}
    </>,
  );
}
