import { useEffect, useState } from "preact/hooks";
import { DONE_PAGE } from "../../model/login.js";
import type { GetDeviceLoginResponse, Role } from "../../proto/gen/muster/v1/token_service_pb.js";
import { Field, Form } from "../components/form.js";
import { Notice } from "../components/notice.js";
import { Card } from "../components/page.js";
import { Time } from "../components/time.js";
import { useAddress } from "../data/address.js";
import { client } from "../data/client.js";
import { readText } from "../data/form-values.js";
import type { SignedInUser } from "../data/session.js";
import { ConsentForm } from "./consent.js";
import { SignInFrame, SwitchUserButton } from "./sign-in.js";

interface WaitingLogin extends GetDeviceLoginResponse {
  userCode: string;
}

/** Asks whether a machine with no browser may have a token. The code has to be typed, so that no link can supply one. */
export function CodeLoginPage({ user }: { user: SignedInUser }) {
  const [login, setLogin] = useState<WaitingLogin>();
  useEffect(() => document.querySelector("input")?.focus(), []);
  async function find(form: FormData) {
    const userCode = readText(form, "code");
    setLogin({ ...(await client.tokens.getDeviceLogin({ userCode })), userCode });
  }
  return (
    <SignInFrame title="Allow a login">
      {login ? (
        <Consent user={user} login={login} />
      ) : (
        <Card>
          <h1>Log in a terminal</h1>
          <p>
            Type the code that <code>muster login</code> has just printed for you.
          </p>
          <Form verb="Continue" submit={find}>
            <Field label="Code" name="code" placeholder="XXXX-XXXX" required mono />
          </Form>
        </Card>
      )}
      <SwitchUserButton />
    </SignInFrame>
  );
}

function Consent({ user, login: { userCode, address, startedAt } }: { user: SignedInUser; login: WaitingLogin }) {
  const { go } = useAddress();
  const [isDenied, setDenied] = useState(false);
  async function allow(role: Role) {
    await client.tokens.answerDeviceLogin({ userCode, answer: { case: "allow", value: role } });
    go(DONE_PAGE, true);
  }
  async function deny() {
    await client.tokens.answerDeviceLogin({ userCode, answer: { case: "deny", value: true } });
    setDenied(true);
  }
  if (isDenied)
    return (
      <Card>
        <h1>Login denied</h1>
        <p role="status">No token was made, and the code no longer works.</p>
      </Card>
    );
  return (
    <Card>
      <h1>Let that terminal act as you?</h1>
      <Notice tone="warn" isAlert>
        Allow this only if you have just run <code>muster login</code> yourself. If someone sent you the code, they
        would get your rights.
      </Notice>
      <ConsentForm
        user={user}
        facts={{ Started: <Time at={startedAt} />, "From address": address }}
        allow={allow}
        deny={deny}
      />
    </Card>
  );
}
