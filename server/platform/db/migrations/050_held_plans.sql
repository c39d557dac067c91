-- The workspaces that a plan's own comes after, while its automatic apply waits for their runs of the same push.
alter table plans add column held_for text[];
