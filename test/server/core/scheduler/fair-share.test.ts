import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { Shares } from "../../../../server/core/scheduler/fair-share.js";
import { placeAll } from "../../../../server/core/scheduler/prefetch.js";
import { destinations, host, line, running } from "../../../support/placement.js";
import { holds } from "../../../support/property.js";

const by = (userId: string, more = {}) => ({ pool: "p", demand: { userId, ...more } });
const listUsers = (...args: Parameters<typeof placeAll>) =>
  placeAll(...args)
    .map(({ job }) => job.demand.userId)
    .join("");

function holding(jobs: Record<string, number>, maxPerUser?: number) {
  const shares = new Shares(new Map(maxPerUser ? [["p", maxPerUser]] : []));
  for (const [user, count] of Object.entries(jobs)) shares.hold(by(user), undefined, count);
  return shares;
}

const BACKLOGS = line(...Array(9).fill(by("a")), ...Array(9).fill(by("b")));

it("serves whoever holds least, and then in turns", () => {
  expect(listUsers(BACKLOGS, [host("x", 6)], holding({ a: 2 }))).toBe("bbabab");
});

it("serves, between equals, whoever was served longest ago", () => {
  const shares = new Shares();
  shares.markServed(by("a"));
  expect(listUsers(BACKLOGS, [host("x", 1)], shares)).toBe("b");
});

it("puts priority before fairness", () => {
  const jobs = line(by("b"), by("a", { priority: 1 }), by("a"));
  expect(listUsers(jobs, [host("x", 2)], holding({ a: 9 }))).toBe("ab");
});

it("weighs a job by the share of its agent that it takes", () => {
  const jobs = line(by("a", { resources: { gpu: 4 } }), by("a"), ...Array(9).fill(by("b")));
  expect(listUsers(jobs, [host("x", 8, { resources: { gpu: 8 } })])).toBe("abbbbabb");
});

it("lets no later job of a user pass a batch that waits under the limit, unless it never could start", () => {
  const gang = (size: number) => Array(size).fill({ ...by("a", { together: size }), batchId: "g" });
  expect(listUsers(line(...gang(3), by("a"), by("b")), [host("x", 9)], holding({ a: 1 }, 3))).toBe("b");
  expect(listUsers(line(...gang(4), by("a"), by("b")), [host("x", 9)], holding({ a: 1 }, 3))).toBe("ba");
});

it("lets a user's jobs pass a batch that fits on no agent, and prefetches for others past one that the limit holds", () => {
  const gang = (more = {}) => Array(3).fill({ ...by("a", { together: 3, ...more }), batchId: "g" });
  expect(listUsers(line(...gang({ require: { no: "such" } }), by("a")), [host("x", 9)], holding({ a: 1 }, 3))).toBe(
    "a",
  );
  const full = host("x", 3, { jobs: running(3), prefetch: 4 });
  expect(listUsers(line(...gang(), by("a"), by("b")), [full], holding({ a: 1, b: 2 }, 3))).toBe("b");
});

it("keeps to priority, fairness, each user's order and the limit, and leaves no room unused, prefetching included", () => {
  const user = fc.constantFrom("a", "b", "c");
  const scene = fc.record({
    wishes: fc.array(fc.record({ userId: user, priority: fc.integer({ min: 0, max: 1 }) }), { maxLength: 30 }),
    held: fc.record({ a: fc.nat(4), b: fc.nat(4), c: fc.nat(4) }),
    sizes: fc.array(fc.tuple(fc.integer({ min: 1, max: 4 }), fc.nat(3)), { maxLength: 3 }),
    limit: fc.nat(6),
  });
  holds(scene, ({ wishes, held, sizes, limit }) => {
    const agents = sizes.map(([slots, prefetch], index) => host(`x${index}`, slots, { prefetch }));
    let waiting = line(...wishes.map((demand) => ({ demand })));
    const placed = placeAll(waiting, agents, holding(held, limit));
    const counts = { ...held };
    const listAllowed = () => waiting.filter(({ demand }) => !limit || counts[demand.userId] < limit);
    for (const { job } of placed) {
      const { userId, priority } = job.demand;
      const allowed = listAllowed();
      expect(allowed).toContain(job);
      expect(allowed.filter(({ demand }) => demand.priority > priority)).toEqual([]);
      const equals = allowed.filter(({ demand }) => demand.priority === priority);
      expect(counts[userId]).toBe(Math.min(...equals.map(({ demand }) => counts[demand.userId])));
      expect(equals.find(({ demand }) => demand.userId === userId)).toBe(job);
      counts[userId]++;
      waiting = waiting.filter((other) => other !== job);
    }
    if (listAllowed().length > 0) expect(placed).toHaveLength(sizes.flat().reduce((sum, size) => sum + size, 0));
  });
});

describe("an exclusive job", () => {
  const alone = { demand: { exclusive: true as const } };

  it("takes an empty agent, and shares it with no other job, even a prefetched one", () => {
    const agents = [host("a", 3, { jobs: running(1) }), host("b", 3, { prefetch: 2 })];
    expect(destinations(line(alone, {}, {}, {}), agents)).toBe("baa-");
    const taken = host("a", 3, { prefetch: 2, jobs: [{ name: "job", resources: null, exclusive: true }] });
    expect(destinations(line({}), [taken])).toBe("-");
  });

  it("keeps later jobs off the agent that is closest to empty, and off one more each minute", () => {
    const agents = [host("a", 3, { jobs: running(2) }), host("b", 3, { jobs: running(1) })];
    expect(destinations(line(alone, {}, {}), agents)).toBe("-a-");
    expect(destinations(line({ ...alone, waitedMs: 61_000 }, {}), agents)).toBe("--");
  });

  it("counts an agent as closest by its jobs, whatever its size", () => {
    const agents = [host("a", 64, { jobs: running(10) }), host("b", 2, { jobs: running(1) })];
    expect(destinations(line(alone, {}), agents)).toBe("-a");
    const taken = host("b", 3, { jobs: [{ name: "job", resources: null, exclusive: true }] });
    expect(destinations(line(alone, {}), [host("a", 3, { jobs: running(2) }), taken])).toBe("-a");
  });

  it("gets an agent for each member of an all-or-nothing batch", () => {
    const members = line(...Array(2).fill({ batchId: "g", demand: { exclusive: true, together: 2 } }));
    expect(destinations(members, [host("a", 3), host("b", 3)])).toBe("ab");
    expect(destinations(members, [host("a", 3)])).toBe("--");
  });
});
