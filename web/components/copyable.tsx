import "./copyable.css";
import { Check, Copy } from "lucide-preact";
import { useRef, useState } from "preact/hooks";
import { printable } from "../../model/text.js";

const CONFIRMATION_MS = 2000;

export function Copyable({ text, what }: { text: string; what: string }) {
  const code = useRef<HTMLElement>(null);
  const [isCopied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
      setTimeout(() => setCopied(false), CONFIRMATION_MS);
    } catch {
      // Over plain HTTP there is no clipboard, so leave the text ready for Ctrl-C.
      if (code.current) getSelection()?.selectAllChildren(code.current);
    }
  }
  return (
    <div class="copyable">
      <code ref={code}>{text.replace(/[^\n\t]+/g, printable)}</code>
      <button
        type="button"
        class="button plain small"
        aria-label={isCopied ? "Copied" : `Copy the ${what}`}
        onClick={copy}
      >
        {isCopied ? <Check /> : <Copy />}
      </button>
    </div>
  );
}
