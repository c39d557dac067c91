import "./notice.css";
import { CircleAlert, CircleCheck, Info, TriangleAlert } from "lucide-preact";
import type { ComponentChildren } from "preact";
import type { Tone } from "./badge.js";

const ICONS = { good: CircleCheck, bad: CircleAlert, warn: TriangleAlert, busy: Info, quiet: Info };

export function Notice({ tone, isAlert, children }: { tone: Tone; isAlert?: boolean; children: ComponentChildren }) {
  const Icon = ICONS[tone];
  return (
    <div class="notice" data-tone={tone} role={isAlert ? "alert" : undefined}>
      <Icon />
      <p class="sentence">{children}</p>
    </div>
  );
}
