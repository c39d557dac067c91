import { expect, it } from "vitest";
import { findTouched } from "../../../../server/features/repo-plans/files/touched.js";
import { RepoTree } from "../../../../server/features/repo-plans/files/tree.js";

const call = (source: string) => `module "m" {\n  source = "${source}"\n}\n`;

/** A text that starts with "-> " makes a link. */
const FILES = {
  "prod/main.tf": call("../modules/app"),
  "prod-eu/main.tf.json": JSON.stringify({ module: { m: { source: "../modules/net/" } } }),
  "windows/main.tf": `\ufeff${call("..\\\\modules\\\\net").replaceAll("\n", "\r\n")}`,
  "linked/main.tf": "",
  "linked/providers.tf": "-> ../common/providers.tf",
  "remote/main.tf": `# ${call("../modules/app").replaceAll("\n", " ")}\n${call("acme/app/aws")}${call("../../outside")}`,
  "computed/main.tf": call("../variants/$" + "{var.name}"),
  "dangling/main.tf": call("../modules/deleted"),
  "modules/app/main.tf": call("../net"),
  "modules/net/main.tf": call("../app") + call("./loop"),
  "modules/net/loop": "-> loop",
  "modules/unused/main.tf": "",
  "common/providers.tf": call("./helper"),
  "linked/helper/main.tf": call("../../modules/helper"),
};
const WATCHERS = ["prod", "prod-eu", "windows", "linked", "remote", "computed", "dangling", "later"].map((folder) => ({
  folder,
  globs: folder === "remote" || folder === "later" ? ["config/*.{yaml,json}", "data"] : [],
}));

function openTree(texts: Record<string, string>) {
  const files = Object.entries(texts).map(([path, text]) => {
    const type = text.startsWith("-> ") ? "link" : "file";
    return [path, { path, type, hash: path, size: text.length }];
  });
  return RepoTree.open({
    listFiles: async () => new Map(files as never),
    readFiles: async (wanted) => wanted.map(({ path }) => Buffer.from(texts[path].replace(/^-> /, ""))),
  });
}

it.for([
  ["README.md", ""],
  ["prod/templates/deleted.tftpl", "prod"],
  ["prod-eu/terraform.tfvars", "prod-eu"],
  ["modules/net/main.tf", "prod prod-eu windows"],
  ["modules/app/files/renamed.txt", "prod prod-eu windows"],
  ["modules/unused/main.tf", ""],
  ["modules/application/main.tf", ""],
  ["modules/deleted/main.tf", "dangling"],
  ["modules/helper/main.tf", "linked"],
  ["common/providers.tf", "linked"],
  ["common/other.tf", ""],
  ["variants/small/main.tf", "computed"],
  ["config/app.yaml", "remote"],
  ["config/deep/app.yaml", ""],
  ["data/deep/rows.csv", "remote"],
  ["later/main.tf", "later"],
])("takes a change of %s to touch '%s'", async ([path, expected]) => {
  const touched = await findTouched(await openTree(FILES), WATCHERS, [path]);
  expect(touched.map(({ folder }) => folder).join(" ")).toBe(expected);
});

it.for([
  ["at the root", "", ""],
  ["with a file that cannot be read", "deep", "a {".repeat(5000)],
  ["with a file too large to read", "big", " ".repeat(5 << 20)],
])("takes every change to touch a workspace %s", async ([, folder, text]) => {
  const tree = await openTree({ [`${folder}/main.tf`.replace(/^\//, "")]: text });
  expect(await findTouched(tree, [{ folder, globs: [] }], ["docs/a.md"])).toHaveLength(1);
  expect(await findTouched(tree, [{ folder, globs: [] }], [])).toEqual([]);
});
