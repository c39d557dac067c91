import { printable, truncate } from "../../../model/text.js";

/**
 * - `outage`: the provider, or the server's own registration with it, does not work. That says nothing of the person.
 * - `refused`: it does not vouch for the person, or its answer fails a check.
 * - `revoked`: also, the code or the refresh token will never work again.
 */
export type FailureKind = "outage" | "refused" | "revoked";

const MAX_CAUSE_LENGTH = 300;

/** It keeps only a message, because the library's errors hold whole answers, with tokens that must not reach a log. */
export class ProviderFailure extends Error {
  constructor(
    readonly kind: FailureKind,
    cause: string,
  ) {
    super(printable(truncate(cause, MAX_CAUSE_LENGTH)));
  }
}
