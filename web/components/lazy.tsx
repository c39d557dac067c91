import type { ComponentType } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Pending } from "./page.js";

/** An upgrade of the server renames the dashboard's files, so a tab from before it cannot fetch the ones it lacks. */
const PROBLEM = "this page could not be fetched, as happens after an outage or an upgrade; reload it";

/** Makes a page whose code is fetched only when it is first shown. */
export function loadLazily<Props extends object>(load: () => Promise<ComponentType<Props>>): ComponentType<Props> {
  let Loaded: ComponentType<Props> | undefined;
  return (props) => {
    const [outcome, setOutcome] = useState<"loaded" | "failed">();
    useEffect(() => {
      load().then(
        (page) => {
          Loaded = page;
          setOutcome("loaded");
        },
        () => setOutcome("failed"),
      );
    }, []);
    return Loaded ? <Loaded {...props} /> : <Pending error={outcome === "failed" ? PROBLEM : undefined} />;
  };
}
