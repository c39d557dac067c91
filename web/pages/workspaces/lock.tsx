import { Lock } from "lucide-preact";
import type { Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Action } from "../../components/action.js";
import { Field } from "../../components/form.js";
import { client } from "../../data/client.js";
import { readText } from "../../data/form-values.js";

export function LockWorkspace({ workspace: { name, lock } }: { workspace: Workspace }) {
  if (lock) return null;
  return (
    <Action
      label="Lock"
      icon={Lock}
      confirmation={{
        title: `Lock ${name}?`,
        body: (
          <>
            <p>Nothing is applied in it, and nobody writes its state, until an operator unlocks it.</p>
            <Field label="Reason" name="reason" hint="Whoever finds it locked is told this." />
          </>
        ),
        verb: "Lock the workspace",
        run: (form) => client.terraform.lockWorkspace({ name, reason: readText(form, "reason") }),
      }}
    />
  );
}
