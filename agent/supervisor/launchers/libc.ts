import { createRequire } from "node:module";

// Linux's values, which are the same in glibc and musl on every processor that koffi has a binary for but POWER.
export const O_CLOEXEC = 0o2000000;
export const WNOHANG = 1;
export const POSIX_SPAWN_SETSIGDEF = 0x04;
export const POSIX_SPAWN_SETSIGMASK = 0x08;
export const POSIX_SPAWN_SETSID = 0x80;
export const TIOCSWINSZ = 0x5414;
export const TIOCGPTN = 0x80045430;
export const TIOCSPTLCK = 0x40045431;
export const NS_GET_USERNS = 0xb701;
export const SIGSET_BYTES = 128;
/** More than a `posix_spawnattr_t` (336 bytes) or a `posix_spawn_file_actions_t` (80) takes. */
export const OPAQUE_BYTES = 512;

/** koffi's own types are not imported, since the build must work without it. */
interface Koffi {
  load(path: null): { func(name: string, result: string, parameters: string[]): (...values: unknown[]) => number };
  errno(): number;
  node: { poll(descriptor: number, onReadable: () => void): PollHandle };
}

export interface PollHandle {
  close(): void;
}

interface CTypes {
  int: number;
  short: number;
  "unsigned long": number;
  "int *": Int32Array;
  "void *": Buffer;
  "const char *": string;
  "const char **": (string | null)[];
}

export type Libc = ReturnType<typeof bind>;

/**
 * Returns undefined on systems other than Linux, on POWER, without koffi or its binary, and where libc lacks a call, as
 * glibc does before 2.29.
 */
export function loadLibc(): Libc | undefined {
  if (process.platform !== "linux" || process.arch === "ppc64") return undefined;
  try {
    return bind(createRequire(import.meta.url)("koffi") as Koffi);
  } catch {
    return undefined;
  }
}

function bind(koffi: Koffi) {
  // This loads the process's own symbols, so the name of libc's file does not matter.
  const library = koffi.load(null);
  const call = <Types extends (keyof CTypes)[]>(name: string, ...types: Types) =>
    library.func(name, "int", types) as (...values: { [Index in keyof Types]: CTypes[Types[Index]] }) => number;
  return {
    // Node itself can wait for a descriptor only through a stream. This also makes the descriptor non-blocking.
    pollReadable: koffi.node.poll,
    // These return -1, and set errno.
    errno: () => koffi.errno(),
    access: call("access", "const char *", "int"),
    ioctl: call("ioctl", "int", "unsigned long", "void *"),
    pipe2: call("pipe2", "int *", "int"),
    wait4: call("wait4", "int", "int *", "int", "void *"),
    // These return the number of the error.
    spawn: call("posix_spawn", "int *", "const char *", "void *", "void *", "const char **", "const char **"),
    initAttributes: call("posix_spawnattr_init", "void *"),
    setFlags: call("posix_spawnattr_setflags", "void *", "short"),
    setSignalMask: call("posix_spawnattr_setsigmask", "void *", "void *"),
    setDefaultSignals: call("posix_spawnattr_setsigdefault", "void *", "void *"),
    initActions: call("posix_spawn_file_actions_init", "void *"),
    destroyActions: call("posix_spawn_file_actions_destroy", "void *"),
    addOpen: call("posix_spawn_file_actions_addopen", "void *", "int", "const char *", "int", "int"),
    addDup2: call("posix_spawn_file_actions_adddup2", "void *", "int", "int"),
    addChdir: call("posix_spawn_file_actions_addchdir_np", "void *", "const char *"),
  };
}
