// The tab's part of a sign-in through the identity provider. Where to return is kept in the tab and never in a link, so
// no link can send anyone to another site.
import { SSO_CALLBACK_PAGE } from "../../model/login.js";
import { client } from "./client.js";

interface Departure {
  flow: string;
  returnTo: string;
}

const STORED_AS = "muster-single-sign-on";

/** Marks the address of a page whose visitor has chosen single sign-on already. */
export const START_AT_ONCE = "#single-sign-on";

/** The provider sends everyone back to the public URL, whose storage is its own, so a sign-in has to start there. */
export async function goToProvider(publicUrl: string): Promise<void> {
  const page = location.pathname.slice(new URL(document.baseURI).pathname.length) + location.search;
  const returnTo = `${publicUrl}/${page}`;
  const hasMoved = location.hash === START_AT_ONCE;
  if (new URL(publicUrl).origin !== location.origin) {
    if (hasMoved) throw new Error(`${publicUrl} leads here instead; correct the server's --public-url`);
    return location.assign(returnTo + START_AT_ONCE);
  }
  if (hasMoved) history.replaceState(null, "", returnTo);
  const { url, flow } = await client.startSingleSignOn();
  sessionStorage.setItem(STORED_AS, JSON.stringify({ flow, returnTo } satisfies Departure));
  location.assign(url);
}

/** On the provider's way back, reads its answer, and puts the page that was left in the address bar instead. */
export function takeProviderAnswer(): { flow: string; query: string } | { problem: string } | undefined {
  if (location.pathname !== new URL(SSO_CALLBACK_PAGE, document.baseURI).pathname) return undefined;
  const query = location.search;
  const departure: Departure | null = JSON.parse(sessionStorage.getItem(STORED_AS) ?? "null");
  sessionStorage.removeItem(STORED_AS);
  history.replaceState(null, "", departure?.returnTo ?? document.baseURI);
  return departure
    ? { flow: departure.flow, query }
    : { problem: "that sign-in did not start in this tab; sign in again" };
}
