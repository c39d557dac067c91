import { BlockList, isIP } from "node:net";

// Clouds hand out a machine's credentials at these addresses. The IPv4 rules match IPv4-mapped addresses too.
const LINK_LOCAL = new BlockList();
LINK_LOCAL.addSubnet("169.254.0.0", 16);
LINK_LOCAL.addSubnet("fe80::", 10, "ipv6");
// The same IPv4 range inside IPv6: compatible, translated, NAT64 and 6to4.
for (const prefix of ["::", "::ffff:0:", "64:ff9b::"]) LINK_LOCAL.addSubnet(`${prefix}a9fe:0`, 112, "ipv6");
LINK_LOCAL.addSubnet("2002:a9fe::", 32, "ipv6");
// These addresses are not link-local, but are the metadata services of EC2, Google, Alibaba and Azure.
LINK_LOCAL.addAddress("fd00:ec2::254", "ipv6");
LINK_LOCAL.addAddress("fd20:ce::254", "ipv6");
LINK_LOCAL.addAddress("100.100.100.200");
LINK_LOCAL.addAddress("168.63.129.16");

export function isLinkLocal(host: string): boolean {
  const address = host.replace(/%.*/, "");
  const family = isIP(address);
  return family !== 0 && LINK_LOCAL.check(address, family === 4 ? "ipv4" : "ipv6");
}
