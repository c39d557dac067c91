import "./rows-field.css";
import { Plus, X } from "lucide-preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { useProblem } from "./form.js";

export interface Cell {
  label: string;
  placeholder?: string;
  /** Makes it a drop-down list, of values with their labels. */
  options?: [string, string][];
  /** Values to choose from while typing, with their labels. */
  suggestions?: [string, string][];
  isMultiline?: boolean;
  isFixed?: boolean;
}

interface RowsFieldProps {
  legend: string;
  name: string;
  /** What one row is called. */
  noun: string;
  hint?: string;
  cells: Cell[];
  initial?: string[][];
  mayAdd?: boolean;
}

/** A list whose rows can be added, changed and removed. `readRows` reads it. */
export function RowsField({ legend, name, noun, hint, cells, initial = [], mayAdd = true }: RowsFieldProps) {
  const [rows, setRows] = useState(() => initial.map((values, key) => ({ key, values })));
  const [nextKey, setNextKey] = useState(initial.length);
  const list = useRef<HTMLFieldSetElement>(null);
  const problem = useProblem(name);
  useLayoutEffect(() => {
    list.current?.querySelector<HTMLElement>("[data-new] > :first-child")?.focus();
  }, [nextKey]);
  const add = () => {
    setRows([...rows, { key: nextKey, values: [] }]);
    setNextKey(nextKey + 1);
  };
  const remove = (key: number) => {
    setRows(rows.filter((row) => row.key !== key));
    // The button that has the focus is about to go, and the keyboard would start again from the top of the page.
    list.current?.focus();
  };
  return (
    <fieldset class="rows-field" ref={list} tabIndex={-1} data-field={name} aria-describedby={problem.id}>
      <legend>{legend}</legend>
      {hint && <small>{hint}</small>}
      {rows.map(({ key, values }, index) => (
        <div class="cells" key={key} data-new={(values.length === 0 && key === nextKey - 1) || undefined}>
          {cells.map((cell, column) => (
            <Control
              key={cell.label}
              cell={cell}
              name={`${name}.${column}`}
              label={`${cell.label} of ${noun} ${index + 1}`}
              initial={values[column]}
            />
          ))}
          <button
            type="button"
            class="button plain"
            aria-label={`Remove ${noun} ${index + 1}`}
            onClick={() => remove(key)}
          >
            <X />
          </button>
        </div>
      ))}
      {problem.message}
      {mayAdd && (
        <button type="button" class="button small" onClick={add}>
          <Plus /> Add {noun}
        </button>
      )}
    </fieldset>
  );
}

function Control({ cell, name, label, initial }: { cell: Cell; name: string; label: string; initial?: string }) {
  const listId = useId();
  const { options, suggestions, placeholder = cell.label } = cell;
  if (options)
    return (
      <select name={name} aria-label={label}>
        {options.map(([value, text]) => (
          <option key={value} value={value} selected={value === initial || undefined}>
            {text}
          </option>
        ))}
      </select>
    );
  const control = {
    name,
    placeholder,
    "aria-label": label,
    class: "mono",
    defaultValue: initial,
    readOnly: cell.isFixed,
    spellcheck: false,
    autocapitalize: "off",
    autocomplete: "off",
  } as const;
  if (cell.isMultiline) return <textarea {...control} rows={1} />;
  if (!suggestions) return <input {...control} type="text" />;
  return (
    <>
      <input {...control} type="text" list={listId} />
      <datalist id={listId}>
        {suggestions.map(([value, text]) => (
          <option key={value} value={value} label={text} />
        ))}
      </datalist>
    </>
  );
}
