import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";
import { needsProgram, newServer } from "../support/fixtures.js";
import { gate } from "../support/server.js";
import { DEPLOY, mapValues, pathWithMuster } from "./support.js";

const AS_JSON = "import json, plistlib, sys; json.dump(plistlib.load(open(sys.argv[1], 'rb')), sys.stdout)";

it("has a plist whose agent adopts the jobs of one that launchd killed", async (context) => {
  const python = needsProgram(context, "python3");
  const { lab, server } = await newServer();
  const parsed = await lab.spawn([python, "-c", AS_JSON, join(DEPLOY, "launchd/muster.agent.plist")]).finished;
  expect(parsed.code, parsed.stderr).toBe(0);
  const plist = JSON.parse(parsed.stdout);
  expect(plist).toMatchObject({
    Label: "muster.agent",
    AbandonProcessGroup: true,
    KeepAlive: { SuccessfulExit: false },
  });

  const given = mapValues(plist.EnvironmentVariables, (value) => lab.path(value));
  const env = { ...given, MUSTER_URL: server.url, PATH: pathWithMuster(lab) };
  mkdirSync(dirname(given.MUSTER_AGENT_TOKEN_FILE), { recursive: true });
  writeFileSync(given.MUSTER_AGENT_TOKEN_FILE, (await server.poolToken()).secret);
  const first = lab.spawn(plist.ProgramArguments, { env });
  const id = await server.submit(`echo started; ${gate("go")}`);
  await server.printed(id, /started/);
  await first.stop("SIGKILL");
  await lab.spawn(plist.ProgramArguments, { env }).says(/registered in pool/);
  writeFileSync(lab.path("go"), "");
  expect(await server.ended(id)).toMatchObject({ is: "succeeded", attempt: 1 });
});
