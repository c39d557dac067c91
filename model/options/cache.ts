import { create } from "@bufbuild/protobuf";
import { CacheSchema } from "../../proto/gen/muster/v1/job_pb.js";
import { parseCacheKey, parseCachePath } from "../cache.js";
import { option } from "./option.js";
import { text } from "./value-types.js";

export const CACHE_OPTIONS = [
  option({
    name: "cache",
    plural: "caches",
    many: "list",
    help: "keep this folder on the agent after a success, and start later runs of the job with it",
    findConflict: ({ spec }) => spec.workdir !== "" && "workdir",
    type: { ...text("path"), parse: parseCachePath },
    field: "cache",
    set: ({ spec }, path) => {
      spec.cache ??= create(CacheSchema);
      spec.cache.paths.push(path);
    },
  }),
  option({
    name: "cache-key",
    plural: "cache-keys",
    many: "list",
    help: "use a cache only if the job's files that match this are as they were when it was saved",
    needsOption: "cache",
    type: { ...text("file"), parse: parseCacheKey },
    field: "cache",
    set: ({ spec }, glob) => spec.cache?.keys.push(glob),
  }),
];
