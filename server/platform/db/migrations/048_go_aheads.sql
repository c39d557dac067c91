-- By the forge's clock, when a comment must have been written to count as a go-ahead. Null means at any time.
alter table repo_heads add comments_since timestamptz;
