-- One row at most: the key that everything secret is encrypted with, itself encrypted with the operator's key.
create table data_key (
  singleton boolean primary key default true check (singleton),
  wrapped bytea not null
);

create table secrets (
  pool text not null references pools on delete cascade,
  name text not null,
  sealed bytea not null,
  bytes integer not null,
  -- No variable can hold it.
  file_only boolean not null,
  updated_at timestamptz not null default now(),
  updated_by text not null,
  primary key (pool, name)
);

-- One row at most: the RSA key that signs identity tokens.
create table signing_key (
  singleton boolean primary key default true check (singleton),
  public_jwk jsonb not null,
  sealed bytea not null
);
