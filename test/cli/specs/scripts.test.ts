import { dirname } from "node:path";
import { execa } from "execa";
import { expect, it } from "vitest";
import { readJobFile } from "../../../cli/specs/job-file.js";
import { fillInItem } from "../../../model/spec/placeholders.js";
import { needsProgram } from "../../support/fixtures.js";
import { written } from "./support.js";

async function read(job: object, defaults = {}) {
  const file = written({ f: JSON.stringify({ defaults, jobs: { job } }), items: "a b\n" });
  const [{ spec }] = await readJobFile(file);
  return { spec, argv: spec.kind.value.argv, folder: dirname(file) };
}

async function run([program, ...args]: string[], folder: string) {
  const { exitCode, stdout } = await execa(program, args, { reject: false, env: { TMPDIR: folder } });
  return [exitCode, stdout];
}

it.for([
  [{ run: "#!/bin/bash\nif [[ a == a ]]; then exit 7; fi\n" }, [7, ""]],
  [{ run: "#!/usr/bin/env bash\n[[ a == a ]]\necho one\nfalse\necho two\n" }, [1, "one"]],
  [{ run: "#!/bin/bash -\necho $LINENO\n", shell: "no-such-shell" }, [0, "2"]],
  [{ run: "false | true", shell: "bash -o pipefail {0}" }, [1, ""]],
  [{ run: "[[ a == a ]] && echo yes", shell: "bash -c" }, [0, "yes"]],
  [{ run: "#!/usr/bin/env node\nconsole.log('%s $HOME \\\\n', 1); process.exitCode = 3" }, [3, "1 $HOME \\n"]],
  [{ run: "console.log(1 + 1)", shell: "node" }, [0, "2"]],
])("runs %j with its own interpreter, as a command and as a hook", async ([job, expected], context) => {
  needsProgram(context, "bash");
  const { spec, argv, folder } = await read({ ...job, before: job.run });
  expect(await run(argv, folder)).toEqual(expected);
  expect(await run(["/bin/sh", "-c", spec.before], folder)).toEqual(expected);
});

it("takes the shell from the defaults, unless the job takes it away", async () => {
  expect((await read({ run: "x" }, { shell: "zsh" })).argv).toEqual(["zsh", "-c", "x"]);
  expect((await read({ run: "x", shell: null }, { shell: "zsh" })).argv).toEqual(["/bin/sh", "-c", "x"]);
});

it.each([
  [{ run: ["convert", "{}", "out/{}.png"] }, /"out\/\{\}.png" is ambiguous; add placeholder: '\{\}'/],
  [{ run: "convert {} out.png" }, /ambiguous; a script gets its item from "\$MUSTER_JOB_ITEM"/],
  [{ run: "convert @ out.png", placeholder: "@" }, /`@` is replaced only where `run` is a list/],
])("refuses %j with items", async (job, message) => {
  await expect(read({ ...job, "each-line": "items" })).rejects.toThrow(message);
});

it.each([
  [{ run: ["cp", "{}", "out/{}.{}"], placeholder: {} }, ["cp", "$& b", "out/$& b.$& b"]],
  [{ run: ["find", "@/x", "-exec", "rm", "{}", "+"], placeholder: "@" }, ["find", "$& b/x", "-exec", "rm", "{}", "+"]],
  [
    { run: "print({})", shell: "python3", placeholder: "@" },
    expect.not.arrayContaining([expect.stringContaining("$&")]),
  ],
  [{ run: `jq '{}' "$MUSTER_JOB_ITEM"` }, ["/bin/sh", "-c", `jq '{}' "$MUSTER_JOB_ITEM"`]],
])("puts the item into %j", async (job, expected) => {
  const { spec, argv } = await read({ ...job, "each-line": "items" });
  expect(fillInItem(argv, "$& b", spec.batch.placeholder)).toEqual(expected);
});
