import { quoted } from "../text.js";

// Comparing two words takes the product of their lengths.
const MAX_WORD_LENGTH = 64;

/** Returns the choice that `word` is most likely a typo of, if any is close. */
export function findClosest(word: string, choices: Iterable<string>): string | undefined {
  if (word.length > MAX_WORD_LENGTH) return undefined;
  let best: string | undefined;
  let fewestEdits = Math.min(3, Math.floor(word.length / 3)) + 1;
  for (const choice of choices) {
    if (Math.abs(choice.length - word.length) >= fewestEdits) continue;
    const edits = countEdits(word.toLowerCase(), choice.toLowerCase());
    if (edits >= fewestEdits) continue;
    best = choice;
    fewestEdits = edits;
  }
  return best;
}

/** Puts a key or a name in backticks, for use inside a message. */
export function code(word: string): string {
  return `\`${quoted(word).slice(1, -1)}\``;
}

/** Computes the edit distance. Swapping two adjacent characters counts as one edit. */
function countEdits(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number) => rows[i]?.[j] ?? Number.POSITIVE_INFINITY;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Number.POSITIVE_INFINITY;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swap));
    }
  }
  return at(a.length, b.length);
}
