import fc from "fast-check";
import { expect, it } from "vitest";
import { demands, place } from "../../../server/scheduler/place.js";
import { holds } from "../../support/property.js";

const agent = (id: string, inUse: number, concurrency: number, more = {}) => ({
  id,
  name: id,
  pool: "p",
  inUse,
  concurrency,
  adminOnly: false,
  ...more,
});
const job = (more = {}) => ({ pool: "p", byAdmin: false, avoidAgentId: null, ...more });
const targets = (jobs, agents) => place(jobs, agents).map(({ agent }) => agent.id);

it("picks the lowest share in use, then the most room", () => {
  expect(targets([job(), job(), job(), job()], [agent("a", 1, 2), agent("b", 2, 8), agent("c", 0, 1)])).toEqual([
    "c",
    "b",
    "b",
    "b",
  ]);
});

it("keeps a retry for another agent if there is one, without holding up the jobs behind it", () => {
  const retry = job({ avoidAgentId: "a" });
  const agents = [agent("a", 0, 1), agent("b", 1, 1)];
  expect(place([retry, job()], agents)).toMatchObject([{ job: { avoidAgentId: null }, agent: { id: "a" } }]);
  expect(demands(agents, 10)).toMatchObject([
    { room: 1, skipAvoiding: "a" },
    { room: 1, skipAvoiding: "a" },
  ]);
  expect(targets([retry], [agent("a", 0, 1)])).toEqual(["a"]);
});

it("never overfills, crosses pools or passes over a job that fits", () => {
  const pool = fc.constantFrom("p", "q");
  const agents = fc.array(
    fc.record({ pool, inUse: fc.nat(4), concurrency: fc.integer({ min: 1, max: 4 }), adminOnly: fc.boolean() }),
    { maxLength: 5 },
  );
  const jobs = fc.array(fc.record({ pool, byAdmin: fc.boolean(), avoidAgentId: fc.constant(null) }), { maxLength: 15 });
  holds(fc.tuple(jobs, agents), ([waiting, unnamed]) => {
    const fleet = unnamed.map((rest, index) => agent(`a${index}`, 0, 0, rest));
    const placed = new Map(place(waiting, fleet).map(({ job, agent }) => [job, agent.id]));
    const room = new Map(fleet.map(({ id, inUse, concurrency }) => [id, concurrency - inUse]));
    for (const next of waiting) {
      const fits = fleet
        .filter((a) => a.pool === next.pool && (next.byAdmin || !a.adminOnly) && room.get(a.id) > 0)
        .map(({ id }) => id);
      const chosen = placed.get(next);
      expect(chosen ? fits.includes(chosen) : fits.length === 0).toBe(true);
      if (chosen) room.set(chosen, room.get(chosen) - 1);
    }
  });
});
