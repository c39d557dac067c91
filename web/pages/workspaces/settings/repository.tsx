import { create } from "@bufbuild/protobuf";
import { useState } from "preact/hooks";
import {
  type WorkspaceSettings,
  type WorkspaceSettings_Repo,
  WorkspaceSettings_RepoSchema,
} from "../../../../proto/gen/muster/v1/terraform_service_pb.js";
import { Field } from "../../../components/form.js";
import { RowsField } from "../../../components/rows-field.js";
import { client } from "../../../data/client.js";
import { SLOW_POLL_MS, useLive } from "../../../data/live.js";
import { hasRole } from "../../../data/rights.js";
import { defineList, defineValue } from "./edits.js";
import type { Section, SectionProps } from "./section.js";

const branch = defineValue(
  "branch",
  "the branch",
  ({ repo }) => repo?.branch ?? "",
  (settings, value) => Object.assign(ensureRepo(settings), { branch: value }),
);

const watch = defineList({
  field: "watch",
  noun: "the watching of",
  get: ({ repo }) => repo?.watch.map((glob) => [glob]) ?? [],
  set: (settings, rows) => Object.assign(ensureRepo(settings), { watch: rows.map(([glob]) => glob) }),
});

const repository = defineValue(
  "repo",
  "the repository",
  ({ repo }) => repo?.name ?? "",
  (settings, name) => Object.assign(settings, { repo: name ? { ...ensureRepo(settings), name } : undefined }),
);

// The repository comes last, since leaving it takes the other two away.
export const REPOSITORY: Section = { title: "Repository", Fields, settings: [branch, watch, repository] };

function ensureRepo(settings: WorkspaceSettings): WorkspaceSettings_Repo {
  settings.repo ??= create(WorkspaceSettings_RepoSchema);
  return settings.repo;
}

/** Under approval, one person could otherwise point the workspace at a branch of their own, and approve its plans. */
export function isSourceFixed({ name, initial: { requireApproval, pool } }: SectionProps): boolean {
  return requireApproval && !hasRole("admin", { pool, workspace: name });
}

function Fields(props: SectionProps) {
  const { name, initial } = props;
  const current = initial.repo?.name ?? "";
  const [chosen, setChosen] = useState(current);
  const repos = useLive((call) => client.repos.listRepos({}, call), [], SLOW_POLL_MS).data?.repos ?? [];
  const isFixed = isSourceFixed(props);
  const mayConnect = !isFixed && (name === undefined || hasRole("operator", { pool: initial.pool }));
  const usable = mayConnect ? repos.filter(({ pools }) => pools.some((pool) => hasRole("operator", { pool }))) : [];
  const names = new Set(["", current, ...usable.map((repo) => repo.name)]);
  const needed = isFixed ? "an admin, since approval is required" : "an operator of the whole pool";
  return (
    <>
      <div class="fields">
        <Field
          label="Follows"
          name={repository.field}
          initial={current}
          options={[...names].map((each) => [each, each || "No repository"])}
          hint={mayConnect ? "Its pushes and pull requests are planned here." : `Choosing another takes ${needed}.`}
          onValue={setChosen}
        />
        {chosen && (
          <Field
            label="Branch"
            name={branch.field}
            initial={initial.repo?.branch}
            readOnly={isFixed}
            mono
            placeholder={repos.find((repo) => repo.name === chosen)?.defaultBranch}
          />
        )}
      </div>
      {chosen && (
        <RowsField
          legend="Also watch"
          name={watch.field}
          noun="glob"
          hint="Files that matter besides its working directory and its local modules, from the repository's root."
          cells={[{ label: "Text", placeholder: "config/**" }]}
          initial={watch.get(initial)}
        />
      )}
    </>
  );
}
