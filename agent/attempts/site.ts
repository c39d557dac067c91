import { createHmac } from "node:crypto";
import { allocationKey } from "../../model/ids.js";
import { jobTokenOf } from "../../model/job-token.js";
import type { Site } from "../kinds/kind.js";
import type { Owned, Workshop } from "./workshop.js";

type Particulars = Pick<Site, "spec" | "folder" | "temp" | "notes" | "say" | "signal">;

/** Only a grant brings the job's token, but any later agent can work it out. */
export function siteOf(workshop: Workshop, owned: Owned, particulars: Particulars, grantedToken?: string): Site {
  const { endpoint, tools, environment, executor } = workshop.host;
  const key = allocationKey(owned);
  const jobToken = grantedToken ?? jobTokenOf(createHmac, workshop.secretOf(owned), key);
  const { transport } = workshop;
  return { key, transport, endpoint, jobToken, tools, environment, isolated: executor.isolates, ...particulars };
}
