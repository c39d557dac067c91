import { BlockList, isIP, type LookupFunction } from "node:net";
import type { Resolve } from "./lookups.js";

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

/**
 * Creates a DNS lookup that refuses link-local addresses. It checks the same answers that the socket then uses, so a
 * name cannot resolve differently between check and use.
 */
export function createGuardedLookup(resolve: Resolve, createError: (name: string) => Error): LookupFunction {
  return (name, options, done) => {
    const fail = (error: Error) => done(error, []);
    resolve(name, { ...options, all: true }).then((found) => {
      const [first] = found;
      if (!first) fail(new Error(`${name} has no address`));
      else if (found.some(({ address }) => isLinkLocal(address))) fail(createError(name));
      else if (options.all) done(null, found);
      else done(null, first.address, first.family);
    }, fail);
  };
}
