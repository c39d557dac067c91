import { refusedField } from "../../model/refusal.js";
import { FieldError } from "../data/field-error.js";
import { openConfirmation } from "./dialog.js";
import { Checkbox } from "./form.js";
import { Notice } from "./notice.js";

const WARNINGS = {
  person: {
    problem: "No person would be left who is an admin of every pool.",
    remedy: "First grant the role admin on every pool to a team that has someone else in it.",
    consent: "I have an admin's token, which will be the only way to manage people and teams",
  },
  token: {
    problem: "Nobody would be left who is an admin of every pool.",
    remedy: "First create another token with the role admin and no limits.",
    consent: "I understand that nobody can then manage this server from the dashboard",
  },
};

/** Makes a change. If the server refuses it for removing the last admin, a dialog explains that, and can force it. */
export async function keepAnAdmin(kind: keyof typeof WARNINGS, change: (force: boolean) => Promise<unknown>) {
  try {
    await change(false);
  } catch (error) {
    if (refusedField(error instanceof FieldError ? error.cause : error) !== "force") throw error;
    const { problem, remedy, consent } = WARNINGS[kind];
    openConfirmation({
      title: "This would remove the last admin",
      body: (
        <>
          <Notice tone="bad">Nothing was changed. {problem}</Notice>
          <p>{remedy}</p>
          <Checkbox name="consent">{consent}</Checkbox>
        </>
      ),
      verb: "Remove the last admin",
      isDangerous: true,
      async run(form) {
        if (!form.has("consent")) throw new FieldError("consent", "tick this box to go ahead");
        await change(true);
      },
    });
  }
}
