import "./policies.css";
import { describePolicyResult, isBlocking, isPending, listPolicyMessages } from "../../../model/policies.js";
import { printable } from "../../../model/text.js";
import { type Plan, PolicyOutcome, type PolicyResult } from "../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Badge, type BadgeStyle, STATE_STYLES } from "../../components/badge.js";
import { Notice } from "../../components/notice.js";
import { Card } from "../../components/page.js";

export function PolicyResults({ plan: { policies, policyOverride } }: { plan: Plan }) {
  if (policies.length === 0) return null;
  return (
    <>
      {policyOverride && (
        <Notice tone="warn">
          Policies were overridden by {printable(policyOverride.by)}: {printable(policyOverride.reason)}
        </Notice>
      )}
      <Card title="Policies" flush>
        <ul class="policies">
          {policies.map((result) => (
            <li key={result.policy}>
              <div class="row apart">
                <strong>{result.policy}</strong> <Badge {...getResultStyle(result)} />
              </div>
              {listPolicyMessages(result).map(({ kind, text }, index) => (
                <p key={index}>
                  <span class="toned" data-tone={kind === "warn" || !isBlocking(result) ? "warn" : "bad"}>
                    {kind}
                  </span>
                  <span>{text.replace(/[^\n\t]+/g, printable)}</span>
                </p>
              ))}
            </li>
          ))}
        </ul>
      </Card>
    </>
  );
}

function getResultStyle(result: PolicyResult): BadgeStyle {
  const label = describePolicyResult(result).replace(/^./, (letter) => letter.toUpperCase());
  if (isPending(result)) return { ...STATE_STYLES.running, label };
  if (result.outcome === PolicyOutcome.PASSED) return { ...STATE_STYLES.succeeded, label };
  return { ...STATE_STYLES.failed, label, tone: isBlocking(result) ? "bad" : "warn" };
}
