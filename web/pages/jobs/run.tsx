import { Play } from "lucide-preact";
import { useState } from "preact/hooks";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import { Form } from "../../components/form.js";
import { formatJobTitle } from "../../components/job-table.js";
import { Notice } from "../../components/notice.js";
import { Card, Page } from "../../components/page.js";
import { buildLink, useAddress } from "../../data/address.js";
import { hasRoleInPool } from "../../data/rights.js";
import { readSpec, SpecFields } from "./spec-fields.js";
import { FormSubmitter } from "./submitter.js";

export function RunPage() {
  const { go, query } = useAddress();
  const [submitter] = useState(() => new FormSubmitter());
  const [earlier, setEarlier] = useState<Job>();
  async function submit(form: FormData) {
    const { job, isEarlier } = await submitter.submit(readSpec(form));
    if (isEarlier) setEarlier(job);
    else go(`jobs/${job?.id}`);
  }
  return (
    <Page title="Run a job" trail={[["Jobs", buildLink("jobs", { pool: query.pool ?? "" })]]}>
      {hasRoleInPool("operator") ? (
        <div class="narrow">
          <Card>
            <Form verb="Run" submit={submit}>
              <SpecFields pool={query.pool} />
              {earlier && (
                <Notice tone="warn" isAlert>
                  Your earlier try was accepted, though its answer was lost: see{" "}
                  <a href={`jobs/${earlier.id}`}>{formatJobTitle(earlier)}</a>. Your edits have not run. Press Run again
                  to run them as another job.
                </Notice>
              )}
            </Form>
          </Card>
        </div>
      ) : (
        <Notice tone="quiet">Running a job needs the role operator in a whole pool. Ask an admin.</Notice>
      )}
    </Page>
  );
}

export function RunButton() {
  const { pool = "" } = useAddress().query;
  return hasRoleInPool("operator", pool) ? (
    <a class="button primary" href={buildLink("jobs/new", { pool })}>
      <Play /> Run a job
    </a>
  ) : null;
}
