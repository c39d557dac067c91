import { LIMITS } from "../../../model/limits.js";
import { countResources, describeResources } from "../../../model/resource-count.js";
import type { Workspace } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Action } from "../../components/action.js";
import { Checkbox } from "../../components/form.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { FieldError } from "../../data/field-error.js";

export function DeleteWorkspace({ workspace: { name, state } }: { workspace: Workspace }) {
  const { go } = useAddress();
  const resources = state ? countResources(state) : 0;
  const body = (
    <>
      <p>Its plans are deleted. Its settings and state can be undeleted for {LIMITS.undeleteDays} days.</p>
      {resources !== 0 && (
        <Checkbox name="force">Forget {describeResources(resources)}, without destroying any</Checkbox>
      )}
    </>
  );
  async function run(form: FormData) {
    const force = form.has("force");
    if (resources !== 0 && !force) throw new FieldError("force", "destroy its resources first, or tick this box");
    await client.terraform.deleteWorkspace({ name, force });
    go("workspaces");
  }
  return (
    <Action
      label="Delete"
      confirmation={{ title: `Delete workspace ${name}?`, body, verb: "Delete the workspace", isDangerous: true, run }}
    />
  );
}
