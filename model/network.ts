export function isLoopback(host: string): boolean {
  return /^(localhost|.+\.localhost|127(\.\d+){3}|\[?::1\]?)$/i.test(host);
}

/** A warning, if a token sent to this URL could be read on its way. */
export function clearTextWarning(url: string): string | undefined {
  const { protocol, hostname, host } = new URL(url);
  if (protocol === "https:" || isLoopback(hostname)) return undefined;
  return `tokens cross the network to ${host} in clear; use https://, as with: muster server --tls-self-signed`;
}
