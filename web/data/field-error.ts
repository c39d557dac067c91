import { getErrorMessage } from "../../model/errors.js";
import { refusalOf, refusedField } from "../../model/refusal.js";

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
 * `fields` gives the field for a path that ends in another name, or for a reason whose refusals name none.
 */
export async function blameField<T>(call: Promise<T>, fields: Partial<Record<string, string>> = {}): Promise<T> {
  try {
    return await call;
  } catch (cause) {
    const reason = refusalOf(cause);
    const path = refusedField(cause)?.replace(/\[.*/s, "");
    const field = path ? (fields[path] ?? path.split(".").at(-1)) : reason && fields[reason];
    throw field ? new FieldError(field, getErrorMessage(cause), { cause }) : cause;
  }
}
