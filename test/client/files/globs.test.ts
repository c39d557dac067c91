import { expect, it } from "vitest";
import { Globs } from "../../../client/files/globs.js";

it.for([
  { glob: "[!a]*", takes: "b1", leaves: "a1" },
  { glob: "[^a]*", takes: "b1", leaves: "a1" },
  { glob: "app/(shop)/*.js", takes: "app/(shop)/page.js", leaves: "app/shop/page.js" },
  { glob: "report (1)*", takes: "report (1).pdf", leaves: "report 1.pdf" },
  { glob: "app/(shop)/[id]/page.js", takes: "app/(shop)/[id]/page.js", leaves: "app/(shop)/x/page.js" },
  { glob: "*.@(js|ts)", takes: "a.ts", leaves: "a.go" },
])("reads $glob as a shell does", ({ glob, takes, leaves }) => {
  const selection = new Globs([glob]).selection();
  expect([takes, leaves].filter((path) => selection.takes(path, false))).toEqual([takes]);
});
