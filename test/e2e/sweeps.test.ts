import { expect, it } from "vitest";
import { makeTree, readTree } from "../support/files.js";
import { newInProcessServer } from "../support/in-process-server.js";

it("runs a sweep with each member's variables, and names its folders after them", async () => {
  const { lab, server } = await newInProcessServer();
  await server.agent();
  const cwd = makeTree(lab, { "rows.csv": 'lr;note\r\n0.10;"$(a) b"\r\n' });
  const script = 'echo "$lr $note $SEED $0" > out; [ $SEED = 1 ] || [ -e "$LAB/second" ] || ! touch "$LAB/second"';
  const flags = ["--each-row=rows.csv", "--matrix=SEED=1,2", "--artifact=out", `--env=LAB=${lab.dir}`];
  const run = (...more: string[]) => server.cli(["run", ...flags, ...more, "--", "sh", "-c", script, "{}"], { cwd });

  await server.client.secrets.setSecret({ name: "KEY", value: Buffer.from("a-secret-value") });
  const { stdout } = await run("--dry-run", "--resource=cpu=1", "--env=MODE=a b", "--secret=KEY").finished;
  expect(stdout).toMatch(/secrets +KEY\n/);
  expect(stdout).not.toContain("a-secret-value");
  for (const line of [/item +lr=0.10 note="\$\(a\) b" SEED=2\n/, /variable +MODE='a b'\n/, /resources +cpu=1\n/])
    expect(stdout).toMatch(line);

  const id = (await run("--detach").finished).stdout.trim();
  expect((await server.ended(id)).members).toMatchObject({ succeeded: 1, failed: 1 });
  const retry = (await server.client.jobs.retryJob({ id })).job?.id as string;
  expect(await server.ended(retry)).toMatchObject({ is: "succeeded" });
  await server.cli(["job", "download", retry, "-o", lab.path("named")]).finished;
  expect(readTree(lab.path("named"))).toEqual({
    "0-lr=0.10_note=a_b_SEED=1/out": "0.10 $(a) b 1 {}\n",
    "1-lr=0.10_note=a_b_SEED=2/out": "0.10 $(a) b 2 {}\n",
  });
  expect(await server.finished(await server.submit("ls in", { needs: [`${retry}:in`] }))).toMatchObject({
    stdout: "0\n1\n",
  });

  const lines = await server.submit("echo > out", { batch: { items: ["a/b.txt"] }, artifacts: ["out"] });
  await server.ended(lines);
  await server.client.downloadArtifacts(lines, lab.path("lines"));
  await server.client.downloadArtifacts(lines, lab.path("lines"), { folders: "name" });
  expect(Object.keys(readTree(lab.path("lines"))).sort()).toEqual(["0-a_b.txt/out", "0/out"]);

  const submit = (variables: string[], item: string) => server.submit("true", { batch: { variables, items: [item] } });
  await expect(submit(["A"], "A=1 PATH=x")).rejects.toThrow('item 1 must be "A=VALUE"');
  await expect(submit(["PATH"], "PATH=x")).rejects.toThrow("PATH would replace");
  await expect(server.submit("true", { batch: { variables: ["A"] } })).rejects.toThrow("an item for each member");
});
