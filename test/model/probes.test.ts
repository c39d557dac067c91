import { expect, it } from "vitest";
import { parseProbe } from "../../model/probes.js";

it.each([
  ["tcp:5432", { port: 5432 }],
  [" TCP:1 ", { port: 1 }],
  ["http://localhost", { port: 80, path: "/" }],
  ["HTTP://127.0.0.1:8080/health?deep=1", { port: 8080, path: "/health?deep=1" }],
])("reads %j", (text, probe) => {
  expect(parseProbe(text)).toEqual(probe);
});

it.each(["", "tcp:0", "tcp:65536", "8080", "https://localhost", "http://localhost:0", "http://a:b@localhost"])(
  "refuses %j",
  (text) => {
    expect(() => parseProbe(text)).toThrow("expected tcp:PORT");
  },
);

it("lets no probe name another host", () => {
  expect(() => parseProbe("http://localhost.example.com/")).toThrow("reaches only the job itself");
});
