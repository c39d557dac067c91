import { Engine } from "../../client/index.js";
import { formatPolicyResults } from "../../model/policies.js";
import { PolicyChecker } from "../../server/features/policies/checker.js";
import { selectDueChecks } from "../../server/features/policies/store.js";
import { newCloudRig } from "./cloud-rig.js";
import { useConftest } from "./policies.js";
import { write } from "./terraform-rig.js";

/** A rig whose plans have the JSON that the test gives them, and are checked by the real conftest when it says so. */
export async function newPolicyRig(settings = {}) {
  const tf = await newCloudRig(settings);
  const { rig, admin, agent } = tf;
  useConftest(rig.lab);
  const checker = new PolicyChecker(rig.context, new AbortController().signal);
  const check = async () => {
    while ((await selectDueChecks(rig.db)).length > 0) {
      await checker.startDueChecks();
      await checker.settled();
    }
  };
  const finish = async (json: unknown, found = {}) => {
    const { id, allocation, job } = await tf.start();
    const summary = { hasChanges: true, engine: Engine.TOFU, engineVersion: "1.11.0", ...found };
    const file = await write(job, Buffer.from(JSON.stringify(json)));
    await job.terraform.savePlan({ summary, json: file, bundle: await write(job, Buffer.from("bundle")) });
    await agent.finish(allocation, 0);
    return id;
  };
  return {
    ...tf,
    check,
    checker,
    finish,
    set: (name: string, rules: string, more = {}, client = admin) =>
      client.policies.setPolicy({ name, workspaces: ["w"], files: { "main.rego": rules }, ...more }),
    plan: (json: unknown, terraform = {}, found = {}) =>
      tf.submitPlan(admin, terraform).then(() => finish(json, found)),
    override: (planId: string, overridePolicy: string, client = admin) =>
      rig.submit({ kind: { case: "terraform", value: { planId, overridePolicy } } }, client),
    statusOf: async (id: string) => (await tf.planOf(id)).status,
    resultsOf: async (id: string, client = admin) =>
      formatPolicyResults((await client.terraform.getPlan({ id })).plan.policies),
    /** Has the agent ask for an apply, and returns why it was canceled instead. */
    async refuseStart(id: string) {
      await agent.start((await agent.allocations())[0]);
      return (await admin.jobs.getJob({ id })).job.reason;
    },
  };
}
