import { expect, it } from "vitest";
import { checkTiming, nextTick } from "../../../server/schedules/cron.js";

// In Berlin, both changes come at 01:00 UTC: from 02:00 to 03:00 in spring, and from 03:00 back to 02:00 in autumn.
const SPRING = ["2027-03-27T23:00Z", "2027-03-28T22:00Z"];
const AUTUMN = ["2027-10-30T22:00Z", "2027-10-31T23:00Z"];

/** The ticks of one local day, in UTC. Each is taken a moment late, as the server's are. */
function ticks(cron: string, [start, end]: string[], timezone = "Europe/Berlin") {
  const times: string[] = [];
  for (let now = Date.parse(start) - 1; ; ) {
    const tick = nextTick({ cron, timezone }, new Date(now));
    if (tick >= new Date(end)) return times;
    times.push(tick.toISOString().slice(11, 16));
    now = tick.getTime() + 700;
  }
}

it.each([
  ["30 2 * * *", ["01:00"], ["00:30"]],
  ["30 2,14 * * *", ["01:00", "12:30"], ["00:30", "13:30"]],
  ["0 1-3 * * *", ["00:00", "01:00"], ["23:00", "00:00", "02:00"]],
  ["*/30 2 * * *", [], ["00:00", "00:30", "01:00", "01:30"]],
])("takes %s through both clock changes", (cron, inSpring, inAutumn) => {
  expect([ticks(cron, SPRING), ticks(cron, AUTUMN)]).toEqual([inSpring, inAutumn]);
});

it("runs an hourly schedule once in each hour that passes", () => {
  expect([ticks("@hourly", SPRING).length, ticks("30 * * * *", AUTUMN).length]).toEqual([23, 25]);
});

it("keeps a daily tick where the change is at midnight, or is half an hour", () => {
  expect(ticks("@daily", ["2027-09-04T12:00Z", "2027-09-05T12:00Z"], "America/Santiago")).toEqual(["04:00"]);
  expect(ticks("45 1 * * *", ["2027-04-03T12:00Z", "2027-04-04T12:00Z"], "Australia/Lord_Howe")).toEqual(["14:45"]);
});

it("does not repeat a tick that was taken late, in the hour that comes twice", () => {
  const next = nextTick({ cron: "30 2 * * *", timezone: "Europe/Berlin" }, new Date("2027-10-31T01:10Z"));
  expect(next).toEqual(new Date("2027-11-01T01:30Z"));
});

it("takes expressions and zones as people type them", () => {
  expect(checkTiming({ cron: " 5/15\t2  * jan MON-fri ", timezone: "europe/berlin" })).toEqual({
    cron: "5/15 2 * jan MON-fri",
    timezone: "Europe/Berlin",
  });
  expect(checkTiming({ cron: "@Daily", timezone: "" }).timezone).toBe("UTC");
});

it.each([
  ["* * * *", "UTC", /no cron expression: expected minute, hour/],
  ["2030-01-01T00:00:00", "UTC", /no cron expression/],
  ["0 0 0 1 1 * 2030", "UTC", /no cron expression/],
  ["@reboot", "UTC", /no cron expression/],
  ["61 * * * *", "UTC", /minute: 61/],
  ["0 0 30 2 *", "UTC", /a day that never comes/],
  ["@daily", "Mars/Olympus", /no time zone; give an IANA name/],
  ["@daily", "+02:00", /no time zone/],
  ["0 9 * * *", "BST", "is no time zone"],
])("refuses %s in %s", (cron, timezone, message) => {
  expect(() => nextTick(checkTiming({ cron, timezone }), new Date())).toThrow(message);
});
