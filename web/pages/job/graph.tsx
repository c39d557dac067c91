import "./graph.css";
import { useLayoutEffect, useRef } from "preact/hooks";
import { countEnded } from "../../../model/batches.js";
import { hasEnded } from "../../../model/states.js";
import type { Job } from "../../../proto/gen/muster/v1/job_pb.js";
import type { GetJobGraphResponse } from "../../../proto/gen/muster/v1/job_service_pb.js";
import { getJobStyle } from "../../components/badge.js";
import { formatJobTitle } from "../../components/job-table.js";
import { Card } from "../../components/page.js";
import { formatElapsed } from "../../components/time.js";
import { useAddress } from "../../data/address.js";
import { client } from "../../data/client.js";
import { useLive } from "../../data/live.js";
import { layOut } from "./graph-layout.js";
import { wrapText } from "./wrap-text.js";

const [WIDTH, GAP_X, GAP_Y, MARGIN] = [200, 40, 14, 4];
const [TEXT_X, TEXT_WIDTH, LINE_HEIGHT] = [46, 146, 16];

const measuringContext = document.createElement("canvas").getContext("2d");

export function Dependencies({ job }: { job: Job }) {
  const { data } = useLive((call) => client.jobs.getJobGraph({ id: job.id }, call), [job.id]);
  return data?.edges.length ? (
    <GraphCard title="Dependencies" graph={data} whenTruncated="The nearest" currentId={job.id} />
  ) : null;
}

interface GraphCardProps {
  title: string;
  graph: GetJobGraphResponse;
  /** Says which jobs are shown, before their number, if there are more. */
  whenTruncated: string;
  currentId?: string;
}

export function GraphCard({ title, graph, whenTruncated, currentId }: GraphCardProps) {
  const frame = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    if (frame.current) centreMainJob(frame.current);
  }, []);
  return (
    <Card title={title} actions={graph.truncated && <small>{`${whenTruncated} ${graph.jobs.length}`}</small>} flush>
      <div class="graph" ref={frame}>
        <Graph graph={graph} currentId={currentId} />
      </div>
    </Card>
  );
}

/** Shows the page's job, or else the first that failed. `scrollIntoView` would move the page too. */
function centreMainJob(frame: HTMLElement): void {
  const main = frame.querySelector("[aria-current]") ?? frame.querySelector("[data-tone=bad]");
  const job = main?.getBoundingClientRect();
  if (!job) return;
  const { left, top, width, height } = frame.getBoundingClientRect();
  frame.scrollBy(job.left - left - (width - job.width) / 2, job.top - top - (height - job.height) / 2);
}

function wrapNames(jobs: Job[]): Map<string, string[]> {
  // This is the font that graph.css gives a name.
  if (measuringContext) measuringContext.font = `550 13px ${getComputedStyle(document.body).fontFamily}`;
  const fits = (line: string) => (measuringContext?.measureText(line).width ?? 0) <= TEXT_WIDTH;
  return new Map(jobs.map((job) => [job.id, wrapText(formatJobTitle(job), fits)]));
}

function Graph({ graph: { jobs, edges }, currentId }: { graph: GetJobGraphResponse; currentId?: string }) {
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
  const names = wrapNames(jobs);
  const height = 36 + LINE_HEIGHT * Math.max(...[...names.values()].map((lines) => lines.length));
  const corner = (id: string) => {
    const { column = 0, row = 0 } = places.get(id) ?? {};
    return { x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + row * (height + GAP_Y) };
  };
  const corners = jobs.map(({ id }) => corner(id));
  const curves = edges.map(({ neededId, waiterId }) => {
    const [from, to] = [corner(neededId), corner(waiterId)];
    const drop = to.y - from.y;
    return `M${from.x + WIDTH} ${from.y + height / 2}H${to.x - GAP_X}c${GAP_X / 2} 0 ${GAP_X / 2} ${drop} ${GAP_X} ${drop}m-5 -4l5 4l-5 4`;
  });
  return (
    <svg
      aria-label="Each job, with what it needs"
      width={Math.max(...corners.map(({ x }) => x)) + WIDTH + MARGIN}
      height={Math.max(...corners.map(({ y }) => y)) + height + MARGIN}
    >
      <path class="edges" d={curves.join("")} />
      {jobs.map((job) => {
        const { label, tone, Icon } = getJobStyle(job);
        const needed = new Set(edges.filter(({ waiterId }) => waiterId === job.id).map(({ neededId }) => neededId));
        const needs = jobs.filter(({ id }) => needed.has(id)).map(formatJobTitle);
        const { x, y } = corner(job.id);
        const lines = names.get(job.id) ?? [];
        const firstBaseline = y + (height - lines.length * LINE_HEIGHT) / 2 + 5;
        return (
          <a
            key={job.id}
            href={`jobs/${job.id}`}
            onClick={open(job.id)}
            data-tone={tone}
            aria-current={job.id === currentId ? "page" : undefined}
          >
            <title>{`${formatJobTitle(job)}: ${label}${needs.length > 0 ? `, needs ${needs.join(", ")}` : ""}`}</title>
            <rect x={x} y={y} width={WIDTH} height={height} rx={8} />
            <circle cx={x + 24} cy={y + height / 2} r={13} />
            <Icon x={x + 16} y={y + height / 2 - 8} size={16} />
            {lines.map((line, index) => (
              <text key={index} x={x + TEXT_X} y={firstBaseline + index * LINE_HEIGHT}>
                {line}
              </text>
            ))}
            <text x={x + TEXT_X} y={firstBaseline + lines.length * LINE_HEIGHT} class="detail">
              {[label, formatProgress(job)].filter(Boolean).join(" · ")}
            </text>
          </a>
        );
      })}
    </svg>
  );
}

function formatProgress(job: Job): string | undefined {
  const { members, inheritedMembers } = job;
  if (!members) return job.startedAt && formatElapsed(job);
  const total = members.total + inheritedMembers;
  return hasEnded(job) ? `×${total}` : `${countEnded(members) + inheritedMembers}/${total}`;
}
