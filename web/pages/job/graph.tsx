import "./graph.css";
import { countEnded } from "../../../model/batches.js";
import { hasEnded } from "../../../model/states.js";
import { truncate } from "../../../model/text.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { GetJobGraphResponse } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { lookOf } from "../../components/badge.js";
import { titleOf } from "../../components/job-table.js";
import { Card } from "../../components/page.js";
import { lasted } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { layOut } from "./graph-layout.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [184, 52, 48, 14, 4];
const LONGEST_NAME = 18;

export function Dependencies({ job }: { job: Job }) {
  const { data } = useLive((call) => client.jobs.getJobGraph({ id: job.id }, call), [job.id]);
  if (!data?.edges.length) return null;
  return (
    <Card title="Dependencies" actions={data.truncated && <small>The nearest {data.jobs.length}</small>} flush>
      <div class="graph">
        <Graph graph={data} currentId={job.id} />
      </div>
    </Card>
  );
}

function Graph({ graph: { jobs, edges }, currentId }: { graph: GetJobGraphResponse; currentId: string }) {
  const { go } = useAddress();
  // The router sees only HTML's links, and not SVG's.
  const open = (id: string) => (event: MouseEvent) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(`jobs/${id}`);
  };
  const places = layOut(
    jobs.map(({ id }) => id),
    edges,
  );
  const corner = (id: string) => {
    const { column = 0, row = 0 } = places.get(id) ?? {};
    return { x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + row * (HEIGHT + GAP_Y) };
  };
  const corners = jobs.map(({ id }) => corner(id));
  const curves = edges.map(({ neededId, waiterId }) => {
    const [from, to] = [corner(neededId), corner(waiterId)];
    const drop = to.y - from.y;
    return `M${from.x + WIDTH} ${from.y + HEIGHT / 2}H${to.x - GAP_X}c${GAP_X / 2} 0 ${GAP_X / 2} ${drop} ${GAP_X} ${drop}m-5 -4l5 4l-5 4`;
  });
  return (
    <svg
      aria-label="Each job, with what it needs"
      width={Math.max(...corners.map(({ x }) => x)) + WIDTH + MARGIN}
      height={Math.max(...corners.map(({ y }) => y)) + HEIGHT + MARGIN}
    >
      <path class="edges" d={curves.join("")} />
      {jobs.map((job) => {
        const { label, tone, Icon } = lookOf(job.state);
        const needed = new Set(edges.filter(({ waiterId }) => waiterId === job.id).map(({ neededId }) => neededId));
        const needs = jobs.filter(({ id }) => needed.has(id)).map(titleOf);
        const { x, y } = corner(job.id);
        return (
          <a
            key={job.id}
            href={`jobs/${job.id}`}
            onClick={open(job.id)}
            data-tone={tone}
            aria-current={job.id === currentId ? "page" : undefined}
          >
            <title>{`${titleOf(job)}: ${label}${needs.length > 0 ? `, needs ${needs.join(", ")}` : ""}`}</title>
            <rect x={x} y={y} width={WIDTH} height={HEIGHT} rx={8} />
            <circle cx={x + 24} cy={y + HEIGHT / 2} r={13} />
            <Icon x={x + 16} y={y + HEIGHT / 2 - 8} size={16} />
            <text x={x + 46} y={y + 23}>
              {truncate(titleOf(job), LONGEST_NAME)}
            </text>
            <text x={x + 46} y={y + 39} class="detail">
              {[label, progressOf(job)].filter(Boolean).join(" · ")}
            </text>
          </a>
        );
      })}
    </svg>
  );
}

function progressOf(job: Job): string | undefined {
  if (job.members) return hasEnded(job) ? `×${job.members.total}` : `${countEnded(job.members)}/${job.members.total}`;
  return job.startedAt && lasted(job);
}
