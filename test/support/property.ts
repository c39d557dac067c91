import fc from "fast-check";

/** Checks a property with a fixed seed, so that a failure repeats. */
export function holds<T>(arbitrary: fc.Arbitrary<T>, check: (value: T) => void, numRuns = 300) {
  fc.assert(
    fc.property(arbitrary, (value) => void check(value)),
    { seed: 7470, numRuns },
  );
}
