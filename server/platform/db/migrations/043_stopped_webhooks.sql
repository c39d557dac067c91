alter table webhooks
  -- Who created it, as in tokens.user_id. It is null for those that were stored before.
  add user_id text collate "C",
  -- Set once that person or trust rule has lost its access. Nothing is sent from then on.
  add stopped_because text;
