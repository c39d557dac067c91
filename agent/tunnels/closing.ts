import type { Entrance } from "../attempts/entrance.js";

const WAITING = new WeakMap<Entrance["closed"], Set<() => void>>();

/**
 * Returns the function that unsubscribes. A promise keeps every callback that it was given, so with a plain `then` a
 * job that runs for months would keep every tunnel that it ever had.
 */
export function onClosed({ closed }: Entrance, listener: () => void): () => void {
  const listeners = WAITING.get(closed) ?? follow(closed);
  listeners.add(listener);
  return () => listeners.delete(listener);
}

function follow(closed: Entrance["closed"]): Set<() => void> {
  const listeners = new Set<() => void>();
  WAITING.set(closed, listeners);
  void closed.then(() => {
    WAITING.delete(closed);
    for (const listener of listeners) listener();
  });
  return listeners;
}
