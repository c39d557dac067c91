import type { Command } from "commander";
import { coversAddress, fetchCertificate, parseHost } from "../../client/connection/certificate.js";
import { findEndpoint } from "../../client/login.js";
import { getErrorMessage } from "../../model/errors.js";
import { printable } from "../../model/text.js";
import { splitPin } from "../../model/tokens.js";
import { addConnectionOptions, readCaCertFlag, readToken } from "../flags/remote.js";
import { readFlag } from "../flags/settings.js";
import { note } from "../terminal/failure.js";

const TIMEOUT_MS = 30_000;

export function addCertificateCommand(program: Command): void {
  const certificate = program
    .command("certificate")
    .description("Print the server's certificate as PEM, for other programs to trust.");
  addConnectionOptions(certificate).action((_options: unknown, command: Command) => printCertificate(command));
}

async function printCertificate(command: Command): Promise<void> {
  const given = { url: readFlag(command, "url"), token: readToken(command), caCert: readCaCertFlag(command) };
  const { url, token, caCert } = findEndpoint(given);
  if (!url.startsWith("https:")) throw new Error(`${url} does not use TLS, so it has no certificate`);
  const trust = { pin: splitPin(token).pin, caCert };
  const certificate = await fetchCertificate(url, trust, AbortSignal.timeout(TIMEOUT_MS)).catch((cause) => {
    throw new Error(`cannot get the certificate of ${url}: ${getErrorMessage(cause)}`, { cause });
  });
  process.stdout.write(certificate.toString());
  if (coversAddress(certificate, url)) return;
  const names = printable(certificate.subjectAltName ?? "none");
  note(`warning: it does not name ${parseHost(url)}; other programs must use one of its names: ${names}`);
}
