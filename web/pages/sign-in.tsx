import "./sign-in.css";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { Field, Form } from "../components/form.js";
import { Notice } from "../components/notice.js";
import { Card, Loaded } from "../components/page.js";
import { client } from "../data/client.js";
import { readText } from "../data/form-values.js";
import { SLOW_POLL_MS, useLive } from "../data/live.js";
import { actAs, type SignedInUser, signIn, signOut } from "../data/session.js";
import { goToProvider, START_AT_ONCE } from "../data/single-sign-on.js";
import { useTask } from "../data/task.js";
import { Brand } from "../shell/brand.js";

/** The frame of the pages that stand outside the dashboard's shell. */
export function SignInFrame({ title, children }: { title: string; children: ComponentChildren }) {
  useEffect(() => {
    document.title = `${title} · Muster`;
  }, [title]);
  return (
    <main class="sign-in stack">
      <Brand />
      {children}
    </main>
  );
}

export function SignInPage({ notice, isForLogin }: { notice: string | undefined; isForLogin: boolean }) {
  const options = useLive((call) => client.tokens.getLoginOptions({}, call), [], SLOW_POLL_MS);
  return (
    <SignInFrame title="Sign in">
      <Card>
        <h1>Sign in</h1>
        {isForLogin && <p>Sign in first, and then choose whether to allow the login from your terminal.</p>}
        {notice && (
          <Notice tone="warn" isAlert>
            {notice}
          </Notice>
        )}
        <Loaded live={options}>
          {({ issuer, publicUrl }) => (issuer ? <SingleSignOn issuer={issuer} publicUrl={publicUrl} /> : <TokenForm />)}
        </Loaded>
      </Card>
      {options.data?.issuer === "" && (
        <p class="muted">
          No token? An admin makes one with <code>muster token create --role viewer</code>
        </p>
      )}
    </SignInFrame>
  );
}

function SingleSignOn({ issuer, publicUrl }: { issuer: string; publicUrl: string }) {
  const task = useTask();
  const start = () => task.start(() => goToProvider(publicUrl));
  useEffect(() => {
    if (location.hash === START_AT_ONCE) void start();
  }, []);
  return (
    <>
      {task.error && (
        <Notice tone="bad" isAlert>
          {task.error}
        </Notice>
      )}
      <button type="button" class="button primary" aria-disabled={task.isBusy} onClick={start}>
        <span class="clipped">Continue with {new URL(issuer).hostname}</span>
      </button>
      <details>
        <summary>Use a token instead</summary>
        <TokenForm />
      </details>
    </>
  );
}

function TokenForm() {
  useEffect(() => document.querySelector("input")?.focus(), []);
  return (
    <Form verb="Sign in" submit={(form) => signIn(readText(form, "token"))}>
      <Field label="Token" name="token" placeholder="mst_user_…" required mono isSecret />
    </Form>
  );
}

export function SwitchUserButton() {
  const task = useTask();
  return (
    <>
      {task.error && (
        <Notice tone="bad" isAlert>
          {task.error}
        </Notice>
      )}
      <button type="button" class="button plain" onClick={() => task.start(signOut)}>
        Sign in as someone else
      </button>
    </>
  );
}

export function ReplacedSessionPage({ user }: { user: SignedInUser }) {
  return (
    <SignInFrame title="Signed in as someone else">
      <Card>
        <h1>Signed in as someone else</h1>
        <Notice tone="warn" isAlert>
          Another tab has signed this browser in as {user.name}
          {!user.membership && ` (${user.role})`}. This tab has done nothing in that name.
        </Notice>
        <button type="button" class="button primary" onClick={() => actAs(user)}>
          Go on as {user.name}
        </button>
      </Card>
    </SignInFrame>
  );
}
