import "./form.css";
import { type ComponentChildren, createContext } from "preact";
import { useContext, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { FieldError } from "../data/field-error.js";
import { useTask } from "../data/task.js";
import { Notice } from "./notice.js";

interface FormProps {
  verb: string;
  isDangerous?: boolean;
  /** `shown` has the values with which the form first appeared. */
  submit: (form: FormData, shown: FormData) => Promise<unknown>;
  back?: ComponentChildren;
  children: ComponentChildren;
}

const Problem = createContext<FieldError | undefined>(undefined);

export function Form({ verb, isDangerous, submit, back, children }: FormProps) {
  const task = useTask();
  const [problem, setProblem] = useState<FieldError>();
  const element = useRef<HTMLFormElement>(null);
  const shown = useRef(new FormData());
  const buttons = useRef<HTMLDivElement>(null);
  const findField = ({ field }: FieldError) => element.current?.querySelector(`[data-field="${CSS.escape(field)}"]`);
  useLayoutEffect(() => {
    shown.current = new FormData(element.current ?? undefined);
  }, []);
  useLayoutEffect(() => {
    if (!task.error) return;
    // The error may be far from the field in which Enter was pressed.
    const field = problem && findField(problem);
    field?.closest("details")?.setAttribute("open", "");
    field?.querySelector<HTMLElement>("input, textarea, select")?.focus({ preventScroll: true });
    (field?.querySelector(".problem") ?? buttons.current?.previousElementSibling)?.scrollIntoView({ block: "center" });
  }, [task.error, problem]);
  async function send(form: FormData) {
    setProblem(undefined);
    try {
      await submit(form, shown.current);
    } catch (error) {
      if (error instanceof FieldError && findField(error)) setProblem(error);
      throw error;
    }
  }
  return (
    <form
      class="stack"
      ref={element}
      onSubmit={(event) => {
        event.preventDefault();
        const form = new FormData(event.currentTarget);
        void task.start(() => send(form));
      }}
    >
      <Problem.Provider value={problem}>{children}</Problem.Provider>
      {task.error && !problem && (
        <Notice tone="bad" isAlert>
          {task.error}
        </Notice>
      )}
      <div class="row end" ref={buttons}>
        {back}
        <button type="submit" class={isDangerous ? "button danger" : "button primary"} aria-disabled={task.isBusy}>
          {verb}
        </button>
      </div>
    </form>
  );
}

/** The form's error, if it is about this field. The element that shows it must have the name in `data-field`. */
export function useProblem(name: string): { id?: string; message?: ComponentChildren } {
  const id = useId();
  const problem = useContext(Problem);
  if (problem?.field !== name) return {};
  const message = (
    <p id={id} class="problem sentence" role="alert">
      {problem.message}
    </p>
  );
  return { id, message };
}

interface FieldProps {
  label: string;
  name: string;
  hint?: string;
  placeholder?: string;
  initial?: string;
  required?: boolean;
  readOnly?: boolean;
  mono?: boolean;
  isSecret?: boolean;
  /** Makes it a text area. */
  rows?: number;
  /** Makes it a drop-down list, of values with their labels. The first is chosen unless `initial` names another. */
  options?: [string, string][];
  onValue?: (value: string) => void;
}

export function Field({ label, hint, initial, mono, isSecret, rows, options, onValue, ...rest }: FieldProps) {
  const id = useId();
  const problem = useProblem(rest.name);
  const control = {
    id,
    "aria-describedby": problem.id ?? (hint && `${id}-hint`),
    "aria-invalid": problem.id ? true : undefined,
    class: mono ? "mono" : undefined,
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) => onValue?.(currentTarget.value),
    ...rest,
  };
  const textControl = {
    ...control,
    defaultValue: initial,
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
  } as const;
  return (
    <div class="field" data-field={rest.name}>
      <label for={id}>{label}</label>
      {options && (
        <select {...control}>
          {options.map(([value, text]) => (
            <option key={value} value={value} selected={value === initial || undefined}>
              {text}
            </option>
          ))}
        </select>
      )}
      {!options && rows && <textarea {...textControl} rows={rows} />}
      {!options &&
        !rows &&
        (isSecret ? <input {...textControl} type="password" /> : <input {...textControl} type="text" />)}
      {problem.message}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

interface ChoicesProps {
  legend: string;
  name: string;
  /** Values with their labels. */
  options: [string, string][];
  initial: string[];
  hint?: string;
}

/** Boxes of which any number may be ticked. */
export function Choices({ legend, name, options, initial, hint }: ChoicesProps) {
  const problem = useProblem(name);
  return (
    <fieldset data-field={name} aria-describedby={problem.id}>
      <legend>{legend}</legend>
      {options.map(([value, text]) => (
        <label key={value} class="checkbox">
          <input type="checkbox" name={name} value={value} defaultChecked={initial.includes(value)} />
          <span>{text}</span>
        </label>
      ))}
      {problem.message}
      {hint && <small>{hint}</small>}
    </fieldset>
  );
}

interface CheckboxProps {
  name: string;
  value?: string;
  on?: boolean;
  /** It then cannot be changed, and is not among the form's values. */
  isFixed?: boolean;
  children: ComponentChildren;
}

export function Checkbox({ name, value = "on", on, isFixed, children }: CheckboxProps) {
  const problem = useProblem(name);
  return (
    <div data-field={name}>
      <label class="checkbox">
        <input
          type="checkbox"
          name={name}
          value={value}
          defaultChecked={on}
          disabled={isFixed}
          aria-describedby={problem.id}
        />
        <span>{children}</span>
      </label>
      {problem.message}
    </div>
  );
}
