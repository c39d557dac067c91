import { create } from "@bufbuild/protobuf";
import { GitSourceSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { parseGitSource } from "../git/source.js";
import { option } from "./option.js";
import { text } from "./value-types.js";

export const GIT_OPTIONS = [
  option({
    name: "git",
    help: "start in a clone of this repository, at the commit that the ref has now (default ref: its default branch)",
    onlyOnce: true,
    findConflict: ({ spec }) => spec.workdir !== "" && "workdir",
    // The text is parsed only in `set`, since the error for a bad value would repeat it, with any password in it.
    type: text("url[#ref]"),
    field: "git",
    set: ({ spec }, source) => {
      spec.git = create(GitSourceSchema, parseGitSource(source));
    },
  }),
  option({
    name: "git-secret",
    help: "the pool's secret with the repository's token or private ssh key",
    needsOption: "git",
    type: text("name"),
    field: "git",
    set: ({ spec }, secret) => {
      if (spec.git) spec.git.secret = secret;
    },
  }),
];
