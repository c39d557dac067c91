export const CSRF = { "muster-csrf": "1" };

/** What the dashboard does to sign in. */
export function postSession(url: string, proof: unknown, headers: Record<string, string> = CSRF) {
  const body = typeof proof === "string" ? proof : JSON.stringify(proof);
  return fetch(`${url}/session`, { method: "POST", headers: { "content-type": "application/json", ...headers }, body });
}

/** Signs in, and returns the Cookie header that a browser would then send. */
export async function sessionOf(url: string, proof: { token: string } | { code: string }) {
  const response = await postSession(url, proof);
  if (response.status !== 204) throw new Error(`cannot sign in: ${await response.text()}`);
  return response.headers.getSetCookie()[0].split(";")[0];
}
