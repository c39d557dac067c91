-- The identity provider's refresh token for a person, with which the server keeps asking about them.
create table refresh_tokens (
  person_id text collate "C" primary key references people,
  -- The server's --oidc-issuer at the time. The token is sent to no other.
  issuer text not null,
  sealed bytea not null,
  -- Their groups came in the ID token alone, so an answer without one does not say what they are.
  needs_id_token boolean not null,
  check_at timestamptz not null
);

create index refresh_tokens_due on refresh_tokens (check_at);

-- The sign-ins that have succeeded lately, so that none succeeds twice.
create table used_nonces (
  nonce text collate "C" primary key,
  used_at timestamptz not null default now()
);

-- The logins of machines with no browser, until they have got their tokens.
create table device_logins (
  -- Of the secret with which the machine asks for its token.
  hash bytea primary key,
  -- What its user types in the dashboard.
  user_code text collate "C" not null unique,
  address text not null,
  created_at timestamptz not null default now(),
  -- These two are set once a user has allowed it.
  token_id text collate "C" references tokens on delete cascade,
  role text check (role in ('viewer', 'planner', 'operator', 'admin'))
);

create index device_logins_by_age on device_logins (created_at);
