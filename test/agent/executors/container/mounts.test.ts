import { readFileSync, rmSync, symlinkSync } from "node:fs";
import { expect, it } from "vitest";
import { OfferedMounts } from "../../../../agent/executors/container/offered-mounts.js";
import { parseMountOffer } from "../../../../model/mounts.js";
import { makeTree } from "../../../support/files.js";
import { newLab, newServer } from "../../../support/fixtures.js";
import { CONTAINER, isolatedAgent, needsIsolation } from "../isolation.js";

it("offers no mount that is missing, or that leads to a private path", () => {
  const top = makeTree(newLab(), { "data/file": "", "keys/agent/token": "" });
  symlinkSync(`${top}/keys`, `${top}/link`);
  const policy = { listPrivatePaths: () => [`${top}/keys/agent`] };
  const offer = (text: string) => new OfferedMounts(new Map([parseMountOffer(text)]), policy).buildFlags(["a"]);
  expect(offer(`A=${top}/data:RO`)).toEqual([`--volume=${top}/data:${top}/data:ro`]);
  expect(() => offer(`a=${top}/absent`)).toThrow("does not exist");
  for (const path of ["keys", "link", "keys/agent/token"]) expect(() => offer(`a=${top}/${path}`)).toThrow("private");
  expect(() => offer("a=data")).toThrow("absolute path");
  expect(() => offer(`b=${top}/data`)).toThrow("no longer has --mount a");
});

it("lets no link that a job could make lead a mount elsewhere", () => {
  const top = makeTree(newLab(), { "scratch/out/": "", "home/": "" });
  const offer = (...texts: string[]) =>
    new OfferedMounts(new Map(texts.map(parseMountOffer)), { listPrivatePaths: () => [] });
  expect(() => offer(`a=${top}/scratch/out:ro`, `b=${top}/scratch`)).toThrow("--mount a is inside --mount b");
  const offered = offer(`a=${top}/scratch/out`, `b=${top}/scratch:ro`);
  rmSync(`${top}/scratch/out`, { recursive: true });
  symlinkSync(`${top}/home`, `${top}/scratch/out`);
  expect(() => offered.buildFlags(["a"])).toThrow(`now leads to ${top}/home`);
});

it("shows a container only the mounts that it asks for, and gives it a larger /dev/shm", async (context) => {
  needsIsolation(context, CONTAINER);
  const { lab, server } = await newServer();
  const top = makeTree(lab, { "data/file": "text", "out/": "", "other/file": "" });
  const flags = [`--mount=data=${top}/data:ro,out=${top}/out`, `--mount=other=${top}/other`];
  const { pool } = await isolatedAgent(server, CONTAINER, { flags });
  const script = `cd ${top}; cat data/file >out/copy; ! touch data/new && [ ! -e other ] && grep ' /dev/shm ' /proc/mounts`;
  const extras = { pool, image: CONTAINER.image, mounts: ["data", "out"], shmSize: 2n ** 28n };
  expect(await server.finished(await server.submit(script, extras))).toMatchObject({
    is: "succeeded",
    stdout: expect.stringContaining("size=262144k"),
  });
  expect(readFileSync(`${top}/out/copy`, "utf8")).toBe("text");
  const waiting = await server.job(await server.submit("true", { ...extras, mounts: ["models"] }));
  expect(waiting.reason).toContain("offers the mount models");
});
