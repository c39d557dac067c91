import type { Rule } from "./rule.js";

export const ACCESS_RULES: Rule[] = [
  {
    promise: 8,
    name: "a job token reaches only its attempt",
    *breaches({ id, trace }) {
      for (const { event, attempt, details } of trace) {
        const [method, status, ...words] = details;
        const body = words.join(" ");
        if (event !== "call" || status !== "200") continue;
        if (method !== "TokenService/WhoAmI") {
          yield `attempt ${attempt} was allowed to call ${method}`;
          continue;
        }
        // A fault may have cut the answer short.
        const named = /"jobId": ?"([^"]+)", ?"attempt": ?(\d+),/.exec(body);
        if (body.includes('"user"') || (named && (named[1] !== id || Number(named[2]) !== attempt))) {
          yield `the token of attempt ${attempt} passed for ${body}`;
        }
      }
    },
  },
  { promise: 8, name: "other tokens are refused", breaches: ({ trespasses }) => trespasses },
];
