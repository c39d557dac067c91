export type Word = "allocated" | "running" | "stop";
/** How far an attempt has got here. */
export type Phase = "waiting" | "launched" | "collecting" | "ended";
export type Action = "accept" | "report lost" | "withdraw" | "signal" | "nothing";

/** What to do about an order, given the local record. An order that is stale or repeated comes to nothing. */
export const ACTIONS: Record<Word, Record<Phase | "no record", Action>> = {
  allocated: {
    "no record": "accept",
    waiting: "nothing",
    launched: "nothing",
    collecting: "nothing",
    ended: "nothing",
  },
  running: {
    "no record": "report lost",
    waiting: "nothing",
    launched: "nothing",
    collecting: "nothing",
    ended: "nothing",
  },
  stop: { "no record": "report lost", waiting: "withdraw", launched: "signal", collecting: "signal", ended: "nothing" },
};
