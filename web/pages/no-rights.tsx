import { describeNoRights } from "../../model/login.js";
import { printable } from "../../model/text.js";
import { Facts } from "../components/facts.js";
import { Notice } from "../components/notice.js";
import { Card } from "../components/page.js";
import { useLive } from "../data/live.js";
import { type Membership, reloadUser } from "../data/session.js";
import { SignInFrame, SwitchUserButton } from "./sign-in.js";

/** Stands in for every page until one of the person's teams has a role. */
export function NoRightsPage({ name, membership }: { name: string; membership: Membership }) {
  useLive(reloadUser, []);
  return (
    <SignInFrame title="No access yet">
      <Card>
        <h1>You have no access yet</h1>
        <Notice tone="busy">{printable(describeNoRights(membership))}.</Notice>
        <Facts
          facts={{
            You: name,
            Groups: printable(membership.groups.join(", ")) || "Your identity provider lists none",
            Teams: membership.teams.join(", "),
          }}
        />
        <p class="muted">This page goes on by itself once you have access.</p>
      </Card>
      <SwitchUserButton />
    </SignInFrame>
  );
}
