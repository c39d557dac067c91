import { MIN_SHM_BYTES, parseMountName } from "../mounts.js";
import { parseSizeFrom } from "../readers/values.js";
import { option } from "./option.js";
import * as types from "./value-types.js";

export const CONTAINER_OPTIONS = [
  option({ name: "image", help: "run in a container of this image", type: types.IMAGE, field: "image" }),
  option({
    name: "mount",
    plural: "mounts",
    many: "list",
    help: "show its container what the agent's --mount offers under this name",
    needsOption: "image",
    type: { ...types.text("name"), parse: parseMountName },
    field: "mounts",
    set: ({ spec }, name) => spec.mounts.push(name),
  }),
  option({
    name: "shm-size",
    help: "the size of its container's /dev/shm (default: the engine's, 64Mi)",
    needsOption: "image",
    type: {
      placeholder: "size",
      parse: (given) => BigInt(parseSizeFrom(given, MIN_SHM_BYTES)),
      schema: types.AMOUNTS.schema,
    },
    field: "shmSize",
  }),
];
