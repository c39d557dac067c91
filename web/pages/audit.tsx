import { ScrollText } from "lucide-preact";
import { printable } from "../../model/text.js";
import type { AuditEntry } from "../../proto/gen/muster/v1/audit_service_pb.js";
import { Empty } from "../components/empty.js";
import { SearchBox } from "../components/filters.js";
import { Card, Loaded, Page } from "../components/page.js";
import { PoolFilter } from "../components/pool-field.js";
import { Pager, Table } from "../components/table.js";
import { Time } from "../components/time.js";
import { useAddress } from "../data/address.js";
import { client } from "../data/client.js";
import { choosePollInterval, useLive } from "../data/live.js";

export function AuditPage() {
  const { pool = "", q = "", person = "", page = "" } = useAddress().query;
  const live = useLive(
    (call) => client.audit.listAuditEntries({ pool, person, search: q.trim(), pageToken: page }, call),
    [pool, person, q, page],
    choosePollInterval(q.trim()),
  );
  return (
    <Page
      title="Audit trail"
      about={
        person ? (
          <>
            What {printable(person)} changed, newest first. <a href="audit">See everyone's changes</a>
          </>
        ) : (
          "Who changed what, newest first."
        )
      }
    >
      <div class="row">
        <SearchBox label="Search by author, token, action or subject" />
        <PoolFilter />
      </div>
      <Card flush>
        <Loaded live={live}>
          {({ entries, nextPageToken }) => (
            <>
              <Table
                rows={entries}
                getKey={({ sequence }) => String(sequence)}
                empty={
                  <Empty title={q || pool || person ? "No change matches" : "No changes yet"} icon={ScrollText}>
                    {q || pool || person
                      ? "Try a name, or an action such as job.cancel."
                      : "Each change is recorded here, with its author."}
                  </Empty>
                }
                columns={[
                  {
                    title: "Action",
                    cell: ({ action, actor, tokenId }) => (
                      <>
                        <code class="clipped">{action}</code>
                        <small class="clipped">by {actor}</small>
                        {tokenId && <small class="clipped">{tokenId}</small>}
                      </>
                    ),
                  },
                  {
                    title: "Subject",
                    kind: "text",
                    cell: (entry) => (
                      <>
                        <div>{renderSubject(entry)}</div>
                        <small>{printable(entry.detail)}</small>
                      </>
                    ),
                  },
                  { title: "Pool", cell: (entry) => entry.pool || <span class="muted">–</span> },
                  { title: "When", kind: "number", cell: ({ time }) => <Time at={time} /> },
                ]}
              />
              <Pager next={nextPageToken} />
            </>
          )}
        </Loaded>
      </Card>
    </Page>
  );
}

function renderSubject({ action, subject }: AuditEntry) {
  const [, noun] = /^(job|plan|agent|workspace)\.(?!delete|remove)/.exec(action) ?? [];
  return noun ? <a href={`${noun}s/${encodeURIComponent(subject)}`}>{printable(subject)}</a> : printable(subject);
}
