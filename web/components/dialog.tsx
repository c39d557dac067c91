import "./dialog.css";
import type { ComponentChildren } from "preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { getErrorMessage } from "../../model/errors.js";
import { Store } from "../data/store.js";
import { Form } from "./form.js";
import { Notice } from "./notice.js";

export interface Confirmation {
  title: string;
  body: ComponentChildren;
  /** The label of the button that confirms. */
  verb: string;
  isDangerous?: boolean;
  /** Makes the change. It may open another dialog, which takes this one's place. */
  run: (form: FormData, shown: FormData) => Promise<unknown>;
}

// The open dialog is kept apart from its button, which a live page may remove at any moment.
const openDialog = new Store<{ title: string; content: ComponentChildren } | undefined>(undefined);

/** Asks before a change. If the server refuses the change, the dialog stays open to say why. */
export function openConfirmation({ title, body, verb, isDangerous, run }: Confirmation): void {
  const submit = async (form: FormData, shown: FormData) => {
    try {
      await run(form, shown);
    } catch (error) {
      // Closing the dialog does not cancel the call, so the user must still see its error.
      if (openDialog.value !== dialog) showError(getErrorMessage(error));
      throw error;
    }
    if (openDialog.value === dialog) close();
  };
  const back = (
    <button type="button" class="button" onClick={close}>
      Go back
    </button>
  );
  const content = (
    <Form verb={verb} isDangerous={isDangerous} submit={submit} back={back}>
      {body}
    </Form>
  );
  const dialog = { title, content };
  openDialog.set(dialog);
}

export function openMessage(title: string, body: ComponentChildren): void {
  const content = (
    <>
      {body}
      <div class="row end">
        <button type="button" class="button" onClick={close}>
          Close
        </button>
      </div>
    </>
  );
  openDialog.set({ title, content });
}

export function showError(message: string): void {
  openMessage("That did not work", <Notice tone="bad">{message}</Notice>);
}

export function DialogHost() {
  const dialog = useRef<HTMLDialogElement>(null);
  const shown = openDialog.use();
  useLayoutEffect(() => {
    // Closing gives the focus back, and opening moves it to the first control.
    dialog.current?.close();
    if (shown) dialog.current?.showModal();
  }, [shown]);
  useEffect(() => close, []);
  return (
    <dialog ref={dialog} aria-labelledby="dialog-title" onClose={({ currentTarget }) => currentTarget.open || close()}>
      {shown && (
        <div class="stack" key={shown.title}>
          <h2 id="dialog-title">{shown.title}</h2>
          {shown.content}
        </div>
      )}
    </dialog>
  );
}

function close(): void {
  openDialog.set(undefined);
}
