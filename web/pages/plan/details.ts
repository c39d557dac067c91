import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../../../model/errors.js";
import { isPassing } from "../../../model/refusal.js";
import { formatSize, MiB } from "../../../model/units.js";
import { pause } from "../../../model/waiting.js";
import { type Plan, PlanFile, PlanStatus } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { client } from "../../data/client.js";
import { type Details, detailsOf } from "./differences.js";

type Outcome = { details?: Details; whyNot?: string };

const LARGEST_BYTES = 64 * MiB;
const RETRY_MS = 3000;

/** Reads the plan's JSON once, since it never changes. */
export function usePlanDetails({ id, status }: Plan, mayRead: boolean): Outcome {
  const [outcome, setOutcome] = useState<Outcome>({});
  const isDiscarded = status === PlanStatus.DISCARDED;
  useEffect(() => {
    if (!mayRead) return setOutcome({ whyNot: "Values are for operators, and for whoever planned." });
    if (isDiscarded) return setOutcome({ whyNot: "The values went with the plan's files." });
    const stop = new AbortController();
    void (async () => {
      while (!stop.signal.aborted) {
        try {
          return setOutcome(await read(id, stop.signal));
        } catch (error) {
          if (stop.signal.aborted) return;
          setOutcome({ whyNot: `No values: ${messageOf(error)}` });
          if (!isPassing(error) || error instanceof SyntaxError) return;
        }
        await pause(RETRY_MS, stop.signal);
      }
    })();
    return () => stop.abort();
  }, [id, mayRead, isDiscarded]);
  return outcome;
}

async function read(id: string, signal: AbortSignal): Promise<Outcome> {
  const decoder = new TextDecoder();
  let json = "";
  for await (const { data, size } of client.terraform.readPlan({ id, file: PlanFile.JSON }, { signal })) {
    if (size > LARGEST_BYTES)
      return { whyNot: `At ${formatSize(Number(size))}, it is too large to show values. See its log.` };
    json += decoder.decode(data, { stream: true });
  }
  return { details: detailsOf(json) };
}
