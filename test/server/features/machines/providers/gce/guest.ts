import { existsSync, mkdirSync, readFileSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { programPath } from "../../../../../support/fixtures.js";
import { type Lab, MUSTER } from "../../../../../support/lab.js";
import type { Proc } from "../../../../../support/proc.js";
import type { FakeCompute } from "./fake-compute.js";

/** These work on files as they do on disks. */
export const REAL_PROGRAMS = ["bash", "blkid", "chmod", "cmp", "dirname", "mkdir", "mkfs.ext4", "truncate"];
export const DISK_BYTES = 8 * 2 ** 20;

/** What stands in for each program that would change the host. Each also records its arguments. */
const STAND_INS = {
  id: "exit 1",
  useradd: "",
  udevadm: "",
  mount: "",
  mountpoint: "exit 1",
  systemctl: "exit 3",
  iptables: '[ "$2" != -C ]',
  mdadm: `[ "$1" = --create ] && truncate --size=${DISK_BYTES} "$2"`,
  "systemd-run": "",
};

/** An instance's system: a folder for its files, and a PATH that has nothing but the programs above. */
export class Guest {
  readonly root: string;

  constructor(
    private readonly lab: Lab,
    standIns: Record<string, string> = {},
  ) {
    this.root = lab.path(lab.name("guest"));
    for (const folder of ["bin", "dev/disk/by-id", "dev/md"]) mkdirSync(this.path(folder), { recursive: true });
    for (const name of REAL_PROGRAMS) symlinkSync(programPath(name), this.path("bin", name));
    for (const [name, body] of Object.entries({ ...STAND_INS, muster: "", ...standIns })) {
      const record = `printf '%s\\0' ${name} "$@" $'\\n' >>${this.path("calls")}`;
      writeFileSync(this.path("bin", name), `#!${programPath("bash")}\n${record}\n${body}\n`, { mode: 0o755 });
    }
  }

  path(...names: string[]) {
    return join(this.root, ...names);
  }

  /** Attaches a blank local SSD, and returns its path. */
  attach(suffix: string | number) {
    const path = this.path(`dev/disk/by-id/google-local-nvme-ssd-${suffix}`);
    writeFileSync(path, "");
    truncateSync(path, DISK_BYTES);
    return path;
  }

  boot(script: string) {
    writeFileSync(this.path("calls"), "");
    const inside = script.replace(/\/(dev\/disk|dev\/md|mnt|run|var\/lib)\//g, `${this.root}$&`);
    writeFileSync(this.path("startup-script"), inside);
    const env = { PATH: this.path("bin") };
    return this.lab.spawn([programPath("bash"), this.path("startup-script")], { env }).finished;
  }

  /** The arguments of each call of a stand-in since the last boot. */
  calls(program: string) {
    const lines = existsSync(this.path("calls")) ? readFileSync(this.path("calls"), "utf8").split("\0\n\0") : [];
    return lines.map((line) => line.split("\0")).flatMap(([name, ...args]) => (name === program ? [args] : []));
  }

  /** The variables of the unit that the script asked systemd for. */
  unitEnvironment(): Record<string, string> {
    const pairs = this.calls("systemd-run")[0].map((word) => /^--setenv=(\w+)=(.*)$/s.exec(word)?.slice(1));
    return Object.fromEntries(pairs.filter(Boolean));
  }

  /** Runs that unit with the real `muster`. Only root can give jobs another account. */
  startUnit() {
    const MUSTER_JOB_USER = process.getuid() === 0 ? "nobody" : undefined;
    // The cgroup that the tests run in is not the agent's to divide.
    const env = { ...this.unitEnvironment(), MUSTER_JOB_USER, MUSTER_DELEGATED_CGROUP: undefined };
    const [words] = this.calls("systemd-run");
    return this.lab.spawn([...MUSTER, ...words.slice(words.indexOf(this.path("bin/muster")) + 1)], { env });
  }
}

/** Has each instance boot its startup script and run a real agent, in a folder that outlives a stop. */
export function runGuests(lab: Lab, compute: FakeCompute) {
  const guests = new Map<string, { guest: Guest; agent?: Proc }>();
  compute.onPower = async ({ name, metadata }, isOn) => {
    const { guest = new Guest(lab), agent } = guests.get(name) ?? {};
    await agent?.stop();
    if (isOn) await guest.boot(metadata.items.find(({ key }) => key === "startup-script").value);
    guests.set(name, { guest, agent: isOn ? guest.startUnit() : undefined });
  };
}
