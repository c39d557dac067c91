-- For a user token that a person has created: the token that they did it with. Any login of theirs can create one, so
-- revoking a stolen login has to end those too.
alter table tokens add creator_token_id text collate "C";

create index tokens_by_creator on tokens (creator_token_id) where creator_token_id is not null;

create or replace function revoke_child_tokens() returns trigger language plpgsql as $$
begin
  update tokens set revoked_at = new.revoked_at
  where (parent_id = new.id or creator_token_id = new.id) and revoked_at is null;
  return null;
end
$$;
