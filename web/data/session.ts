import { getErrorMessage } from "../../model/errors.js";
import { isRetryable, refusalOf } from "../../model/refusal.js";
import { fromRightMessage, type Right } from "../../model/rights.js";
import { type RoleName, toRoleName } from "../../model/roles.js";
import { pause } from "../../model/waiting.js";
import type { WhoAmIResponse_Membership } from "../../proto/gen/muster/v1/token_service_pb.js";
import { client } from "./client.js";
import { Store } from "./store.js";

export type Membership = WhoAmIResponse_Membership;

/** What the address that opened the page brought to sign in with. */
export type Arrival = { code: string } | { flow: string; query: string } | { problem: string };

export interface SignedInUser {
  tokenId: string;
  name: string;
  role: RoleName;
  /** The limits of the token, where empty means none. What the user may do is in `rights`. */
  pools: string[];
  workspaces: string[];
  rights: Right[];
  /** Only a person has one. */
  membership: Membership | undefined;
  serverVersion: string;
  publicUrl: string;
}

type Session =
  | { is: "unknown" }
  | { is: "out"; notice?: string }
  | { is: "in"; user: SignedInUser }
  // Tabs share one cookie, and another tab has signed in as this other user.
  | { is: "replaced"; user: SignedInUser };

const RETRY_MS = 1000;

export const session = new Store<Session>({ is: "unknown" });

/** How many of the page's polls currently get no answer. */
export const failingPolls = new Store(0);

export function getCurrentUser(): SignedInUser | undefined {
  return session.value.is === "in" ? session.value.user : undefined;
}

/** Reads the code of a one-time link, and takes it out of the address bar and the history. */
export function takeSignInCode(): Arrival | undefined {
  if (location.pathname !== new URL("sign-in", document.baseURI).pathname) return undefined;
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  history.replaceState(null, "", document.baseURI);
  return code ? { code } : undefined;
}

export async function resumeSession(arrival: Arrival | undefined): Promise<void> {
  const notice = arrival && (await findSignInProblem(arrival));
  for (;;) {
    try {
      return actAs(await fetchUser());
    } catch (error) {
      failingPolls.set(isRetryable(error) ? 1 : 0);
      if (!isRetryable(error)) return session.set({ is: "out", notice });
    }
    await pause(RETRY_MS);
  }
}

async function findSignInProblem(arrival: Arrival): Promise<string | undefined> {
  return "problem" in arrival ? arrival.problem : client.signIn(arrival).then(() => undefined, getErrorMessage);
}

/** Reads the user's rights again, since a person's change with their teams. */
export async function reloadUser(): Promise<void> {
  const user = await fetchUser();
  const shown = getCurrentUser();
  if (shown) session.set({ is: user.tokenId === shown.tokenId ? "in" : "replaced", user });
}

export async function signIn(token: string): Promise<void> {
  await client.signIn({ token });
  const user = await fetchUser().catch((error) => {
    throw refusalOf(error) === "bad_token" ? new Error("the browser kept no cookie; allow them for this site") : error;
  });
  actAs(user);
}

export async function signOut(): Promise<void> {
  await client.signOut();
  session.set({ is: "out" });
}

export function endSessionIfRefused(error: unknown): void {
  if (refusalOf(error) !== "bad_token" || session.value.is !== "in") return;
  const { tokenId } = session.value.user;
  session.set({ is: "unknown" });
  fetchUser().then(
    // A call that was under way while another tab signed in again as the same user is refused too.
    (user) => (user.tokenId === tokenId ? actAs(user) : session.set({ is: "replaced", user })),
    () => session.set({ is: "out", notice: "Your session has ended. Sign in to go on where you were." }),
  );
}

/** From now on the page shows this user's name, and the server refuses its calls under anyone else's session. */
export function actAs(user: SignedInUser): void {
  client.expectToken(user.tokenId);
  session.set({ is: "in", user });
}

async function fetchUser(): Promise<SignedInUser> {
  const { caller, serverVersion, publicUrl, userName: name, rights, membership } = await client.tokens.whoAmI({});
  if (caller.case !== "user" || caller.value.scope.case !== "user") throw new Error("this is not a user's token");
  const { role, pools, workspaces } = caller.value.scope.value;
  failingPolls.set(0);
  return {
    tokenId: caller.value.id,
    name,
    role: toRoleName(role),
    pools,
    workspaces,
    rights: rights.map(fromRightMessage),
    membership,
    serverVersion,
    publicUrl,
  };
}
