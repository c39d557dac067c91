// Git and ssh quote what a host has sent in many of their messages, and the host may be one that only the server can reach.
// So a user gets none of their words, but only the cause that they match here.

const CAUSES: [RegExp, string][] = [
  [/^fatal: Out of memory/im, "its answer is too large"],
  [/returned error: 30\d/, "it redirects; give the URL that it leads to, which often ends in .git"],
  [/repository .*not found|does not appear to be a git repository/i, "the repository was not found"],
  [/Could not resolve proxy|CONNECT/, "the server's proxy did not connect to it"],
  [/certificate/i, "its certificate is not trusted; the server's GIT_SSL_CAINFO may name the authority"],
  [/SSL|TLS|gnutls/, "no TLS connection could be made"],
  [/Failed to connect|Couldn't connect|connect to host|Could not resolve/, "no connection could be made"],
  [/^Load key/m, "the ssh key is damaged, or has a passphrase"],
  [/ssh: (command )?not found/, "ssh is not installed on the server"],
];

/** Reads the stderr of a git that ran with LC_ALL=C. */
export function explainLookupFailure(stderr: string): string {
  const [, cause] = CAUSES.find(([pattern]) => pattern.test(stderr)) ?? [];
  const [, status] = /returned error: (\d{3})$/m.exec(stderr) ?? [];
  return cause ?? (status ? `it answered with HTTP status ${status}` : "it did not answer as a git repository does");
}
