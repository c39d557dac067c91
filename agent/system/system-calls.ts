/** The numbers that the Perl scripts need. Perl's own names for them are in modules that are slow to load, or absent. */
interface SystemCalls {
  setsid: number;
  setns: number;
  mount: number;
  getrusage: number;
  /** The ioctl NS_GET_USERNS. */
  getOwner: number;
}

const GENERIC = { setsid: 157, setns: 268, mount: 40, getrusage: 165, getOwner: 0xb701 };
const BY_ARCHITECTURE: Record<string, SystemCalls> = {
  x64: { setsid: 112, setns: 308, mount: 165, getrusage: 98, getOwner: 0xb701 },
  arm64: GENERIC,
  riscv64: GENERIC,
  loong64: GENERIC,
  arm: { setsid: 66, setns: 375, mount: 21, getrusage: 77, getOwner: 0xb701 },
  ia32: { setsid: 66, setns: 346, mount: 21, getrusage: 77, getOwner: 0xb701 },
  ppc64: { setsid: 66, setns: 350, mount: 21, getrusage: 77, getOwner: 0x2000b701 },
  s390x: { setsid: 66, setns: 339, mount: 21, getrusage: 77, getOwner: 0xb701 },
};

/** Undefined on a processor that is not listed. */
export const SYSTEM_CALLS: SystemCalls | undefined = BY_ARCHITECTURE[process.arch];
