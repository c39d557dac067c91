import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { readPolicyFiles } from "../../../cli/terraform/policy-files.js";
import { makeTree } from "../../support/files.js";
import { newLab } from "../../support/fixtures.js";

it("reads rules and data as people save them, and leaves out the rest", async () => {
  const lab = newLab();
  const skipped = { "a_test.rego": "", "conftest.toml": "", "README.md": "", ".github/ci.yml": "" };
  const folder = makeTree(lab, {
    "a.rego": "\ufeffpackage a\r\n",
    "aws/B.REGO": "#\rb",
    "aws/data.yml": "c",
    ...skipped,
  });
  symlinkSync(makeTree(lab, { "lib.rego": "d" }), join(folder, "common"));
  expect(await readPolicyFiles(folder)).toEqual({
    "a.rego": "package a\r\n",
    "aws/B.rego": "#\nb",
    "aws/data.yml": "c",
    "common/lib.rego": "d",
  });

  await expect(readPolicyFiles(join(folder, "a.rego"))).rejects.toThrow("is a file; name the policy's folder");
  await expect(readPolicyFiles(join(folder, "none"))).rejects.toThrow("cannot read");
  await expect(readPolicyFiles(makeTree(lab, skipped))).rejects.toThrow("has no .rego file, other than tests");
  writeFileSync(join(folder, "a.rego"), "\ufeffpackage a", "utf16le");
  await expect(readPolicyFiles(folder)).rejects.toThrow('"a.rego" is not in UTF-8');
});
