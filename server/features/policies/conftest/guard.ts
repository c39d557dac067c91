// conftest reads only the messages of a rule, and counts any other value as a pass: `deny if ...`, which is true, or
// `deny contains change`. The guard is a module that is run beside a policy, and denies what such a rule has matched.

export const GUARD_PACKAGE = "muster_guard";

const PACKAGE = /^\s*package\s+([^\s#]+)/m;
/** This may also find a local variable. The guard then refers to a rule that is undefined, which does no harm. */
const RULE = /^\s*((?:deny|violation)(?:_[A-Za-z0-9]+)*)\b/gm;

const HELPERS = `package ${GUARD_PACKAGE}

is_message(item) if {
  is_string(item)
  item != ""
}

is_message(item) if item.msg != ""

is_ignored(value) if {
  not type_name(value) in {"set", "array"}
  not value in {false, null, {}}
}

is_ignored(value) if {
  some item in value
  not is_message(item)
}
`;

export function buildGuard(files: Record<string, string>): string {
  const modules = Object.entries(files).filter(([path]) => path.endsWith(".rego"));
  const rules = modules.flatMap(([, text]) => {
    const name = PACKAGE.exec(text)?.[1];
    return name ? [...text.matchAll(RULE)].map(([, rule]) => `${name}.${rule}`) : [];
  });
  const checks = [...new Set(rules)].map((rule) => {
    const message = `${rule} matched without a message; write it as: deny contains "why" if ...`;
    return `deny contains ${JSON.stringify(message)} if is_ignored(data.${rule})\n`;
  });
  return [HELPERS, ...checks].join("\n");
}
