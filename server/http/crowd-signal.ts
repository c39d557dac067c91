type Listener = (this: AbortSignal) => void;

/**
 * Follows a signal, for thousands of listeners. Node keeps a signal's listeners in a list that it walks to add or
 * remove one, so with a stream open to every agent, each call would cost as much as the fleet is large.
 */
export function crowdSignal(source: AbortSignal): AbortSignal {
  const listeners = new Set<Listener>();
  const { signal } = new AbortController();
  source.addEventListener("abort", () => {
    for (const listener of listeners) listener.call(source);
  });
  return Object.defineProperties(signal, {
    aborted: { get: () => source.aborted },
    reason: { get: () => source.reason },
    addEventListener: { value: (_type: "abort", listener: Listener) => listeners.add(listener) },
    removeEventListener: { value: (_type: "abort", listener: Listener) => listeners.delete(listener) },
  });
}
