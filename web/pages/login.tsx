import { useState } from "preact/hooks";
import { CLI_CLIENT_ID, checkLoginRequest, type LoginClient, type LoginRequest } from "../../model/login.js";
import type { Role } from "../../proto/gen/muster/v1/token_service_pb.js";
import { Notice } from "../components/notice.js";
import { Card } from "../components/page.js";
import { client } from "../data/client.js";
import type { SignedInUser } from "../data/session.js";
import { ConsentForm } from "./consent.js";
import { SignInFrame, SwitchUserButton } from "./sign-in.js";

interface ConsentProps {
  user: SignedInUser;
  program: LoginClient;
  request: LoginRequest & { state: string };
}

/** OAuth's authorization endpoint: asks whether a program on this computer may have a token. */
export function LoginPage({ user }: { user: SignedInUser }) {
  const query = new URLSearchParams(location.search);
  const request = {
    clientId: query.get("client_id") ?? "",
    redirectUri: query.get("redirect_uri") ?? "",
    codeChallenge: query.get("code_challenge") ?? "",
    state: query.get("state") ?? "",
  };
  const isSupported = query.get("response_type") === "code" && query.get("code_challenge_method") === "S256";
  const checked = isSupported
    ? checkLoginRequest(request)
    : { problem: "the link needs response_type=code and code_challenge_method=S256" };
  return (
    <SignInFrame title="Allow a login">
      {"problem" in checked ? (
        <Card>
          <h1>This login cannot be allowed</h1>
          <Notice tone="bad" isAlert>
            {checked.problem}
          </Notice>
          <p>Log in again from your terminal, and open the whole link that it prints.</p>
        </Card>
      ) : (
        <Consent user={user} program={checked} request={request} />
      )}
    </SignInFrame>
  );
}

export function LoginDonePage() {
  return (
    <SignInFrame title="Login allowed">
      <Card>
        <h1>Login allowed</h1>
        <p role="status">
          Go back to your terminal, or on to <a href="./">the dashboard</a>.
        </p>
      </Card>
    </SignInFrame>
  );
}

function Consent({ user, program, request }: ConsentProps) {
  const [isDenied, setDenied] = useState(false);
  async function allow(role: Role) {
    location.replace((await client.tokens.approveLogin({ ...request, role })).redirectUrl);
  }
  async function deny() {
    // Terraform and OpenTofu answer a redirect that carries an error with a blank page, and go on waiting.
    if (request.clientId !== CLI_CLIENT_ID) return setDenied(true);
    location.replace(`${request.redirectUri}?${new URLSearchParams({ error: "access_denied", state: request.state })}`);
  }
  if (isDenied)
    return (
      <Card>
        <h1>Login denied</h1>
        <p role="status">No token was made. Press Ctrl-C in your terminal, and close this page.</p>
      </Card>
    );
  return (
    <>
      <Card>
        <h1>Let {program.name} act as you?</h1>
        <p>
          Allow this only if you have just started a login on this computer, as with <code>{program.command}</code>.
        </p>
        <ConsentForm user={user} allow={allow} deny={deny} />
      </Card>
      <SwitchUserButton />
    </>
  );
}
