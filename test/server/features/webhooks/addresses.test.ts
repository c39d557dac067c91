// Nothing here opens a socket or asks DNS.
import { isIP } from "node:net";
import { expect, it } from "vitest";
import { createReceiverLookup, parseReceiverUrl } from "../../../../server/features/webhooks/addresses.js";

it("refuses a link-local address in any spelling", () => {
  const hosts = [
    ...["169.254.0.1", "169.254.255.255:8080", "169.254.0.1.", "0xa9.0xfe.0.1", "0251.0376.0.1", "2851995649"],
    ...["0xA9FE0001", "169.254.1", "169.16646145", "%31%36%39.254.0.1", "①⑥⑨.254.0.1", "ok.example@169.254.0.1"],
    ...["[fe80::1]", "[FEBF:0::1]", "[::ffff:169.254.0.1]", "[0:0:0:0:0:ffff:a9fe:1]", "[::169.254.0.1]"],
    ...["[::ffff:0:a9fe:1]", "[64:ff9b::169.254.0.1]", "[2002:a9fe:1::]", "[fd00:ec2::254]"],
    ...["[fd20:ce::254]", "100.100.100.200", "168.63.129.16"],
  ];
  for (const host of hosts) expect(() => parseReceiverUrl(`http://${host}/`), host).toThrow(/link-local/);
});

it("accepts any other http or https URL", () => {
  for (const host of ["chat.example", "127.0.0.1", "10.0.0.1", "169.253.255.255", "169.255.0.0", "[::1]", "[fec0::1]"])
    expect(parseReceiverUrl(`https://${host}/a`).host).toBe(host);
  for (const text of ["chat.example/hook", "file:///hook", "ftp://chat.example", "http://", "http://[fe80::1%25a]/"])
    expect(() => parseReceiverUrl(text)).toThrow(/needs an http or https URL/);
});

it("refuses a name of which any address is link-local", async () => {
  const lookUp = (addresses: string[], all: boolean) =>
    new Promise((resolve) => {
      const lookup = createReceiverLookup(async () => addresses.map((address) => ({ address, family: isIP(address) })));
      lookup("chat.example", { all }, (error, found) => resolve(error?.message ?? found));
    });
  for (const all of [true, false]) {
    for (const bad of ["169.254.0.1", "fe80::1%eth0", "::ffff:169.254.0.1"])
      expect(await lookUp(["192.0.2.1", bad], all)).toMatch(/chat.example resolves to a link-local address/);
  }
  expect(await lookUp(["192.0.2.1"], false)).toBe("192.0.2.1");
  expect(await lookUp(["192.0.2.1"], true)).toEqual([{ address: "192.0.2.1", family: 4 }]);
});
