import {
  CalendarX,
  CircleCheck,
  CirclePause,
  CloudAlert,
  FileDiff,
  FolderGit2,
  Hand,
  HardDrive,
  Lock,
  type LucideIcon,
  PackageX,
  Repeat,
  ServerCrash,
  ServerOff,
  WebhookOff,
} from "lucide-preact";
import { printable } from "../../../model/text.js";
import { type Concern, ConcernKind } from "../../../proto/gen/muster/v1/activity_service_pb.js";
import type { Tone } from "../../components/badge.js";
import { Empty } from "../../components/empty.js";
import { Time } from "../../components/time.js";

const KINDS: Partial<Record<ConcernKind, { text: string; path: string; tone: Tone; Icon: LucideIcon }>> = {
  [ConcernKind.DISK_FULL]: { text: "is out of room", path: "jobs", tone: "bad", Icon: HardDrive },
  [ConcernKind.STORAGE_FAILING]: { text: "cannot use its storage", path: "jobs", tone: "bad", Icon: HardDrive },
  [ConcernKind.PROVIDER_FAILING]: {
    text: "has a failing provider",
    path: "machines?pool=",
    tone: "bad",
    Icon: CloudAlert,
  },
  [ConcernKind.JOB_FITS_NOWHERE]: { text: "can run nowhere", path: "jobs/", tone: "warn", Icon: PackageX },
  [ConcernKind.JOB_AWAITS_RELEASE]: { text: "must be released", path: "jobs/", tone: "warn", Icon: CirclePause },
  [ConcernKind.JOB_ON_REMOVED_AGENT]: { text: "ran on a removed agent", path: "jobs/", tone: "bad", Icon: ServerOff },
  [ConcernKind.JOB_CRASH_LOOP]: { text: "crashed again and again", path: "jobs/", tone: "bad", Icon: Repeat },
  [ConcernKind.SCHEDULE_STALLED]: { text: "is not firing", path: "schedules/", tone: "bad", Icon: CalendarX },
  [ConcernKind.WEBHOOK_FAILING]: { text: "gets no deliveries", path: "webhooks#", tone: "bad", Icon: WebhookOff },
  [ConcernKind.REPO_FAILING]: { text: "is a failing repository", path: "repos/", tone: "bad", Icon: FolderGit2 },
  [ConcernKind.AGENT_SILENT]: { text: "has gone silent", path: "agents/", tone: "bad", Icon: ServerOff },
  [ConcernKind.AGENT_UNFIT]: { text: "can take no work", path: "agents/", tone: "warn", Icon: ServerCrash },
  [ConcernKind.WORKSPACE_HELD]: { text: "is held", path: "workspaces/", tone: "bad", Icon: Lock },
  [ConcernKind.PLAN_AWAITS_APPROVAL]: { text: "has a plan to approve", path: "plans/", tone: "busy", Icon: FileDiff },
  [ConcernKind.JOB_AWAITS_APPROVAL]: { text: "needs approval", path: "jobs/", tone: "busy", Icon: Hand },
};

/** `kinds` says what would be listed, for when nothing is. */
export function Concerns({ concerns, kinds }: { concerns: Concern[]; kinds: string }) {
  if (concerns.length === 0) {
    return (
      <Empty title="Nothing needs attention" icon={CircleCheck}>
        {kinds} appear here.
      </Empty>
    );
  }
  return (
    <ul class="concerns">
      {concerns.map((concern) => (
        <Item key={`${concern.kind} ${concern.subject}`} concern={concern} />
      ))}
    </ul>
  );
}

function Item({ concern: { kind, subject, name, count, reason, since } }: { concern: Concern }) {
  const style = KINDS[kind];
  if (!style) return null;
  return (
    <li data-tone={style.tone}>
      <a href={style.path + subject}>
        <style.Icon />
        <div>
          <strong>{printable(name)}</strong> {count > 1 && `and ${(count - 1).toLocaleString()} more `}
          {style.text}
          <small>{printable(reason)}</small>
        </div>
        <small>
          <Time at={since} />
        </small>
      </a>
    </li>
  );
}
