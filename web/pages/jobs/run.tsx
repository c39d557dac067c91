import { Play } from "lucide-preact";
import { useMemo } from "preact/hooks";
import { newId } from "../../../model/ids.js";
import { Form } from "../../components/form.js";
import { Notice } from "../../components/notice.js";
import { Card, Page } from "../../components/page.js";
import { linkTo, useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { hasRole } from "../../data/session.js";
import { SpecFields, specOf } from "./spec-fields.js";

export function RunPage() {
  const { go, query } = useAddress();
  // Sending the form again after a broken connection must not run the job twice.
  const idempotencyKey = useMemo(() => newId("job"), []);
  async function submit(form: FormData) {
    const { jobs } = await client.jobs.submitJobs({ jobs: [specOf(form)], idempotencyKey });
    go(`jobs/${jobs[0]?.id}`);
  }
  return (
    <Page title="Run a job" trail={[["Jobs", "jobs"]]}>
      {hasRole("operator") ? (
        <div class="narrow">
          <Card>
            <Form verb="Run" submit={submit}>
              <SpecFields pool={query.pool} />
            </Form>
          </Card>
        </div>
      ) : (
        <Notice tone="quiet">Running a job needs an operator's token. Ask an admin for one.</Notice>
      )}
    </Page>
  );
}

export function RunButton() {
  const { pool = "" } = useAddress().query;
  return hasRole("operator") ? (
    <a class="button primary" href={linkTo("jobs/new", { pool })}>
      <Play /> Run a job
    </a>
  ) : null;
}
