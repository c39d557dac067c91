import { getErrorMessage } from "../../model/errors.js";
import { type RefusalName, refusalOf, refusedField } from "../../model/refusal.js";

/** A form shows this beside the field of that name, or above its buttons if it has none. */
export class FieldError extends Error {
  constructor(
    readonly field: string,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/**
 * Blames a refusal on the field that the server names, so it is for forms whose fields are named as the request's are.
 * `byReason` gives the field for refusals that name none.
 */
export async function blameField<T>(call: Promise<T>, byReason: Partial<Record<RefusalName, string>> = {}): Promise<T> {
  try {
    return await call;
  } catch (cause) {
    const reason = refusalOf(cause);
    const path = refusedField(cause)?.replace(/\[.*/s, "");
    const field = path?.split(".").at(-1) ?? (reason && byReason[reason]);
    throw field ? new FieldError(field, getErrorMessage(cause), { cause }) : cause;
  }
}
