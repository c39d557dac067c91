/** Where the operator's key is. Secrets, state and plans are encrypted under it, and the database never holds it. */
export interface KeySettings {
  readonly secretKey?: string;
  /** Opens the database too, so that a replica works both before and after a rotation. */
  readonly spareSecretKey?: string;
  /** The data folder that keeps the key, when none is given. */
  readonly secretKeyFolder?: string;
}

/** The identity provider through which people sign in, and the server's registration with it. */
export interface OidcSettings {
  readonly issuer: string;
  readonly clientId: string;
  readonly clientSecret: string;
  readonly groupsClaim: string;
  /** By default they are chosen from those that the provider lists. */
  readonly scopes?: string[];
}

export interface Settings extends KeySettings {
  readonly heartbeatMs: number;
  readonly agentTimeoutMs: number;
  readonly retentionMs: number;
  readonly maxLogBytes: number;
  /** How users reach this server, for the commands that messages suggest. It is the issuer of identities too. */
  readonly publicUrl?: string;
  /** How other replicas reach this one. */
  readonly advertiseUrl?: string;
  /** The folder of the programs that the provider "command" may run. */
  readonly providersDir?: string;
  /** The folder for this replica's copies of repositories. */
  readonly mirrorsDir?: string;
  /** What jobs on this machine must not see: the data folder, files with credentials, and the database's socket. */
  readonly privatePaths?: string[];
  readonly oidc?: OidcSettings;
  /** The fingerprint of the self-signed certificate, which new tokens carry. */
  readonly pin?: string;
}
