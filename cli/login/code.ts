import type { Muster } from "../../client/connect.js";
import { LIMITS } from "../../model/limits.js";
import { CODE_PAGE } from "../../model/login.js";
import { isRetryable } from "../../model/refusal.js";
import { pause } from "../../model/waiting.js";
import { note } from "../terminal/failure.js";

const POLL_MS = 1000;

/** Shows a code to type into the dashboard on any other device, and returns the new token once that is allowed. */
export async function logInWithCode({ tokens }: Muster, dashboardUrl: string): Promise<string> {
  const { deviceCode, userCode } = await tokens.startDeviceLogin({});
  note(`in a browser on any device, go to ${dashboardUrl}/${CODE_PAGE} and type the code ${userCode}`);
  const deadline = performance.now() + LIMITS.loginWaitMinutes * 60_000;
  for (;;) {
    await pause(POLL_MS);
    try {
      const { secret } = await tokens.finishLogin({ proof: { case: "deviceCode", value: deviceCode } });
      if (secret) return secret;
    } catch (error) {
      // The code outlasts a restart of the server.
      if (!isRetryable(error) || performance.now() > deadline) throw error;
    }
  }
}
