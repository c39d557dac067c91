import { FileDiff } from "lucide-preact";
import { Action } from "../../components/action.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";

export function PlanBranch({ workspace }: { workspace: string }) {
  const { go } = useAddress();
  const run = async () => go(`plans/${(await client.terraform.planBranch({ workspace })).job?.id}`);
  return <Action label="Plan the branch" icon={FileDiff} run={run} />;
}
