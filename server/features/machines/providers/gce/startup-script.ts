import type { GceProvider } from "../../../../../proto/gen/muster/v1/machine_providers_pb.js";
import type { MachineRequest } from "../common/provider.js";

const DEFAULT_JOB_USER = "muster-job";
const TOKEN_FILE = "/run/muster/token";
/**
 * This is on the boot disk, because a stop empties local SSDs. The token admits only one agent, so that agent's
 * identity must survive.
 */
const DATA_DIR = "/var/lib/muster/agent";
const SSD_DIR = "/mnt/disks/ssd";

/** The same rules as in deploy/systemd/muster-agent.service. */
const UNIT = [
  "After=network-online.target docker.service containerd.service",
  "KillMode=process",
  "OOMPolicy=continue",
  "Delegate=cpu memory",
  `ExecStopPost=-/bin/sh -c 'cd "/sys/fs/cgroup$$(sed -n s/^0:://p /proc/self/cgroup)/../agent" 2>/dev/null && echo -cpu -memory >../cgroup.subtree_control'`,
  "Restart=on-failure",
  "RestartPreventExitStatus=2",
  "RestartSec=5s",
];

/** Some machine types come with local SSDs, so the script looks for them even if none were requested. */
const MOUNT_SSDS = `
# blkid exits with 2 if it finds nothing that it knows, and also if it cannot read.
is_blank() {
  local status=0
  blkid --probe "$1" >/dev/null || status=$?
  [ "$status" = 2 ] && cmp --silent --bytes=1048576 "$1" /dev/zero
}

mount_ssds() {
  local volume=$1 ssd
  if [ $# -gt 1 ]; then
    volume=/dev/md/muster
    if [ -e "$volume" ]; then :
    elif is_blank "$1"; then
      for ssd; do is_blank "$ssd" || fail "$ssd holds data, so it was left alone"; done
      mdadm --create "$volume" --run --homehost=any --level=0 --raid-devices=$# "$@"
    else
      mdadm --assemble "$volume" "$@"
    fi
  fi
  if is_blank "$volume"; then mkfs.ext4 -q -F -m 0 "$volume"; fi
  mkdir -p ${SSD_DIR}
  mount -o discard "$volume" ${SSD_DIR}
  chmod 1777 ${SSD_DIR}
}

udevadm settle || true
ssds=()
for ssd in /dev/disk/by-id/google-local-nvme-ssd-*; do
  if [[ $ssd =~ -ssd-[0-9]+$ ]]; then ssds+=("$ssd"); fi
done
[ \${#ssds[@]} -ge "$wanted_ssds" ] || fail "found \${#ssds[@]} of $wanted_ssds local SSDs"
if [ \${#ssds[@]} -gt 0 ] && ! mountpoint -q ${SSD_DIR}; then mount_ssds "\${ssds[@]}"; fi`;

/**
 * Jobs could read this script, with its token, from the metadata server. Port 53 stays open, since that server also
 * does DNS.
 */
const HIDE_METADATA = `
rule=(OUTPUT -d 169.254.169.254 -p tcp ! --dport 53 -m owner --uid-owner "$job_user" -j REJECT)
iptables -w -C "\${rule[@]}" 2>/dev/null || iptables -w -I "\${rule[@]}"`;

/** Builds the script that an instance runs as root at every boot. */
export function buildStartupScript(section: GceProvider, { env, token }: MachineRequest): string {
  const jobUser = env.MUSTER_JOB_USER || DEFAULT_JOB_USER;
  const own = {
    MUSTER_AGENT_TOKEN_FILE: TOKEN_FILE,
    MUSTER_DATA_DIR: DATA_DIR,
    MUSTER_JOB_USER: jobUser,
    MUSTER_DELEGATED_CGROUP: "true",
  };
  const flags = [
    ...UNIT.map((property) => `--property=${property}`),
    ...Object.entries({ ...env, ...own }).map(([name, value]) => `--setenv=${name}=${value}`),
  ];
  return `#!/bin/bash
set -euo pipefail
wanted_ssds=${section.localSsds}
job_user=${quoteForShell(jobUser)}
fail() { echo "muster: $1" >&2; exit 1; }

muster=$(command -v muster) || fail "this image has no muster on its PATH"
if systemctl is-active --quiet muster-machine; then exit 0; fi
id -- "$job_user" >/dev/null 2>&1 || useradd --system --create-home -- "$job_user"
${MOUNT_SSDS}
${section.serviceAccount ? "" : HIDE_METADATA}

mkdir -p "$(dirname ${TOKEN_FILE})" "$(dirname ${DATA_DIR})"
(umask 077 && printf %s ${quoteForShell(token)} >${TOKEN_FILE})
systemd-run --unit=muster-machine --collect \\
  ${flags.map(quoteForShell).join(" \\\n  ")} \\
  "$muster" agent
`;
}

function quoteForShell(text: string): string {
  return `'${text.replaceAll("'", "'\\''")}'`;
}
