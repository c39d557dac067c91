// The engines keep numbers with 512 bits of precision, which JSON.parse would round.
const ESCAPE_QUOTE_OR_LONG_NUMBER = /\\.|"|(-?\d[\d.eE+-]{14,})/g;

/** Replaces each number in a JSON text that a double might not hold exactly. */
export function replaceLongNumbers(json: string, replace: (number: string) => string): string {
  // Quotes are tracked by hand, because a regular expression for a whole string overflows the stack on millions of
  // escapes.
  let isInString = false;
  return json.replace(ESCAPE_QUOTE_OR_LONG_NUMBER, (whole, number) => {
    if (whole === '"') isInString = !isInString;
    return number && !isInString ? replace(number) : whole;
  });
}
